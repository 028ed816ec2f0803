#pragma once

// The sockets by which the members of a group reach each other.

#include <string>

#include "base/descriptor.hpp"
#include "ha/announcement.hpp"

namespace rocegate::ha {

std::string to_string(const SyncAddress& address);
/// Takes ADDRESS:PORT. Throws std::runtime_error.
SyncAddress parse_address(const std::string& given);

// These two take ADDRESS:PORT, and throw InputError.
void check_listen_address(const std::string& given);
Descriptor listen_on(const std::string& given);
SyncAddress address_of(const Descriptor& socket);

// These throw std::system_error.
/// `type` is as for socket(2).
Descriptor socket_for(const SyncAddress& address, int type);
void bind_to(const Descriptor& socket, const SyncAddress& address);
/// It does not wait, if the socket is non-blocking.
void connect_to(const Descriptor& socket, const SyncAddress& address);

void enable(const Descriptor& socket, int level, int option);

}  // namespace rocegate::ha
