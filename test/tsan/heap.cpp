// Linked into the ThreadSanitizer build alone. The EAL guards its heap with spinlocks in assembly,
// which TSan cannot see, so memory that one thread frees and another gets would seem to be used by
// both at once. These stand in for the heap's functions, and take a lock that TSan does see.
#include <dlfcn.h>
#include <rte_malloc.h>
#include <rte_memzone.h>

#include <mutex>

namespace {

std::recursive_mutex heap_mutex;

template <typename Result, typename... Parameters, typename... Arguments>
Result call_locked(Result (* /*type*/)(Parameters...), const char* name, Arguments... arguments) {
    const std::scoped_lock lock(heap_mutex);
    return reinterpret_cast<Result (*)(Parameters...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

extern "C" {

void* rte_malloc_socket(const char* type, size_t size, unsigned align, int socket) {
    return call_locked(rte_malloc_socket, __func__, type, size, align, socket);
}

void* rte_zmalloc_socket(const char* type, size_t size, unsigned align, int socket) {
    return call_locked(rte_zmalloc_socket, __func__, type, size, align, socket);
}

void* rte_realloc_socket(void* ptr, size_t size, unsigned align, int socket) {
    return call_locked(rte_realloc_socket, __func__, ptr, size, align, socket);
}

void rte_free(void* ptr) {
    call_locked(rte_free, __func__, ptr);
}

const rte_memzone* rte_memzone_reserve(const char* name, size_t len, int socket_id,
                                       unsigned flags) {
    return call_locked(rte_memzone_reserve, __func__, name, len, socket_id, flags);
}

const rte_memzone* rte_memzone_reserve_aligned(const char* name, size_t len, int socket_id,
                                               unsigned flags, unsigned align) {
    return call_locked(rte_memzone_reserve_aligned, __func__, name, len, socket_id, flags, align);
}

int rte_memzone_free(const rte_memzone* mz) {
    return call_locked(rte_memzone_free, __func__, mz);
}
}
