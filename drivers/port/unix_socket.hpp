#pragma once

// The socket files of memif and vhost-user ports.

#include <filesystem>

namespace rocegate::drivers {

/// Where this user's sockets go if the operator names no place. Throws InputError if it is there
/// and others may enter it.
std::filesystem::path private_folder();
/// Throws std::runtime_error.
void make_private_folder();

/// Removes a socket file that a killed process has left behind.
void remove_stale_socket(const std::filesystem::path& path);

}  // namespace rocegate::drivers
