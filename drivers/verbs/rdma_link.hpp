#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "wire/endian.hpp"

namespace rocegate::drivers {

// Thin owners of librdmacm's objects. A call that fails throws std::system_error.

/// A copy of an RDMA-CM event.
struct CmEvent {
    rdma_cm_event_type type;
    int status;
    rdma_cm_id* id;
    std::string private_data;
};

class CmChannel {
public:
    CmChannel();

    /// A new identifier, for an RdmaLink to own.
    rdma_cm_id* create_id() const;
    /// Empty if none has come by the deadline.
    std::optional<CmEvent> next(Time deadline) const;

private:
    std::unique_ptr<rdma_event_channel, void (*)(rdma_event_channel*)> channel_;
};

/// Memory that the peer may write and read, as it travels in private data.
struct RemoteBuffer {
    wire::Be64 address;
    wire::Be32 key;
};

/// One identifier, with an RC QP and a buffer once it has a device.
class RdmaLink {
public:
    explicit RdmaLink(rdma_cm_id* id);

    void listen(const std::string& host, std::uint16_t port);
    void resolve_address(const std::string& host, std::uint16_t port, Duration timeout);
    void resolve_route(Duration timeout);
    void create_qp(std::size_t buffer_bytes);
    void connect();
    /// Offers the buffer to the peer.
    void accept();
    void disconnect();

    std::span<std::uint8_t> buffer() { return buffer_; }
    std::string peer() const;

    /// Writes or reads the whole buffer. Empty if it has not completed by the deadline.
    std::optional<ibv_wc_status> transfer(ibv_wr_opcode opcode, const RemoteBuffer& remote,
                                          Time deadline);

private:
    std::unique_ptr<rdma_cm_id, void (*)(rdma_cm_id*)> id_;
    std::vector<std::uint8_t> buffer_;
    std::unique_ptr<ibv_mr, int (*)(ibv_mr*)> region_;
};

}  // namespace rocegate::drivers
