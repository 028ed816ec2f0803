#pragma once

// Pages that need no other file, and run no script.

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rocegate::html {

struct Series {
    std::string name;
    std::vector<std::pair<double, double>> points;
};

/// Makes a user's text safe inside an element or a quoted attribute.
std::string escape(std::string_view text);

/// An axis in one of these units is shown in the multiple that suits its range, such as ms or
/// Gbit/s.
inline constexpr std::string_view kSeconds = "seconds";
inline constexpr std::string_view kBitRate = "bit/s";
inline constexpr std::string_view kFrames = "frames";

/// As in "2.56 ms".
std::string duration(double seconds);

/// A heading and a line plot, or nothing if there are no points.
std::string plot(std::string_view title, std::string_view x_unit, const std::vector<Series>& all,
                 std::string_view y_unit = {});

/// The first row is the heading. The cells are text.
std::string table(const std::vector<std::vector<std::string>>& rows);

/// The title is text, and the body is HTML.
std::string page(std::string_view title, std::string_view body);

/// Throws InputError.
void save(const std::string& path, std::string_view page);

}  // namespace rocegate::html
