#include "base/html.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>

#include "base/error.hpp"
#include "base/printable.hpp"

namespace rocegate::html {

namespace {

struct TimeUnit {
    const char* name;
    double seconds;
};

/// The largest that fits, but 90 seconds are easier to read than 1.5 minutes.
TimeUnit time_unit_for(double seconds) {
    constexpr std::array<TimeUnit, 5> kUnits{
        {{"days", 86400}, {"hours", 3600}, {"minutes", 60}, {"seconds", 1}, {"ms", 1e-3}}};
    for (const TimeUnit& unit : kUnits) {
        if (seconds >= (unit.seconds > 1 ? 2 : 1) * unit.seconds) return unit;
    }
    return {"µs", 1e-6};
}

/// An axis from 0, with round ticks in a unit that keeps them short.
class Axis {
public:
    Axis(std::string_view unit, double most) : label_(unit) {
        constexpr double kMostTicks = 6;
        if (most <= 0) most = 1;
        choose_unit(most);
        const double least_step =
            std::max(most / size_ / kMostTicks, unit == kFrames ? 1 / size_ : 0);
        step_ = std::pow(10, std::floor(std::log10(least_step)));
        for (const double factor : {2.0, 2.5, 2.0}) {
            if (step_ < least_step) step_ *= factor;
        }
        ticks_ = std::max(1, static_cast<int>(std::ceil(most / size_ / step_ - 1e-9)));
    }

    const std::string& label() const { return label_; }
    int ticks() const { return ticks_; }
    std::string text_of(int tick) const { return fmt::format("{:.7g}", tick * step_); }
    /// From 0 to 1.
    double place_of(double value) const { return value / size_ / step_ / ticks_; }

private:
    void choose_unit(double most) {
        if (label_ == kSeconds) {
            const TimeUnit unit = time_unit_for(most);
            label_ = unit.name;
            size_ = unit.seconds;
            return;
        }
        if (label_ != kBitRate && label_ != kFrames) return;
        constexpr std::array kPrefixes{"", "k", "M", "G", "T"};
        constexpr std::array kWords{"", "thousand ", "million ", "billion ", "trillion "};
        std::size_t power = 0;
        for (; most / size_ >= 2000 && power + 1 < kPrefixes.size(); ++power) size_ *= 1000;
        label_.insert(0, (label_ == kFrames ? kWords : kPrefixes).at(power));
    }

    std::string label_;
    double size_ = 1;  // of the unit that is shown
    double step_;
    int ticks_;
};

constexpr double kPlotLeft = 80, kPlotWidth = 580, kPlotBottom = 230, kPlotHeight = 200;

std::string draw_axes(const Axis& x, const Axis& y) {
    std::string svg;
    for (int tick = 0; tick <= y.ticks(); ++tick) {
        const double top = kPlotBottom - kPlotHeight * tick / y.ticks();
        svg +=
            fmt::format(R"(<path d="M{} {:.1f}h{}" stroke="#ddd"/>)", kPlotLeft, top, kPlotWidth);
        svg += fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", kPlotLeft - 8,
                           top + 4, y.text_of(tick));
    }
    for (int tick = 0; tick <= x.ticks(); ++tick) {
        svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)",
                           kPlotLeft + kPlotWidth * tick / x.ticks(), kPlotBottom + 18,
                           x.text_of(tick));
    }
    svg += fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)",
                       kPlotLeft + kPlotWidth / 2, kPlotBottom + 40, escape(x.label()));
    return svg +
           fmt::format(
               R"svg(<text transform="translate(24 {}) rotate(-90)" text-anchor="middle">{}</text>)svg",
               kPlotBottom - kPlotHeight / 2, escape(y.label()));
}

}  // namespace

std::string escape(std::string_view text) {
    std::string safe;
    for (const char each : printable_lines(text)) {
        const bool is_special = std::string_view("&<>\"'").find(each) != std::string_view::npos;
        safe += is_special ? fmt::format("&#{};", int{each}) : std::string(1, each);
    }
    return safe;
}

std::string duration(double seconds) {
    const TimeUnit unit = time_unit_for(seconds);
    return fmt::format("{:.4g} {}", seconds / unit.seconds, unit.name);
}

std::string plot(std::string_view title, std::string_view x_unit, const std::vector<Series>& all,
                 std::string_view y_unit) {
    constexpr std::array kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                  "#e69f00", "#56b4e9", "#000",    "#888"};
    double most_x = 0;
    double most_y = 0;
    for (const Series& series : all) {
        for (const auto& [x, y] : series.points) {
            most_x = std::max(most_x, x);
            most_y = std::max(most_y, y);
        }
    }
    if (most_x <= 0) return {};
    const Axis x_axis(x_unit, most_x);
    const Axis y_axis(y_unit, most_y);

    std::string legend;
    std::string svg = fmt::format(
        R"(<h2>{0}</h2><svg viewBox="0 0 700 280" role="img" aria-label="{0}">)", escape(title));
    svg += draw_axes(x_axis, y_axis);
    for (std::size_t i = 0; i < all.size(); ++i) {
        const char* colour = kColours.at(i % kColours.size());
        std::string points;
        for (const auto& [x, y] : all[i].points) {
            const double left = kPlotLeft + x_axis.place_of(x) * kPlotWidth;
            const double top = kPlotBottom - y_axis.place_of(y) * kPlotHeight;
            points += fmt::format("{:.1f},{:.1f} ", left, top);
            svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"/>)", left, top,
                               colour);
        }
        svg += fmt::format(R"(<polyline points="{}" fill="none" stroke="{}"/>)", points, colour);
        legend += fmt::format(R"(<li style="color: {}">{})", colour, escape(all[i].name));
    }
    return svg + "</svg>\n<ul class=legend>" + legend + "</ul>\n";
}

std::string table(const std::vector<std::vector<std::string>>& rows) {
    std::string text = "<div class=wide><table>\n";
    for (const auto& row : rows) {
        text += "<tr>";
        for (const std::string& cell : row)
            text += (&row == rows.data() ? "<th>" : "<td>") + escape(cell);
        text += '\n';
    }
    return text + "</table></div>\n";
}

std::string page(std::string_view title, std::string_view body) {
    return fmt::format(R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{0}</title>
<meta name="viewport" content="width=device-width">
<style>
body {{font: 14px sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em}}
pre, .wide {{overflow-x: auto}} svg {{max-width: 760px}} table {{border-collapse: collapse}}
th, td {{padding: 3px 8px; text-align: right; border-bottom: 1px solid #ddd; white-space: nowrap}}
th:first-child, td:first-child {{text-align: left}}
.legend {{display: flex; flex-wrap: wrap; gap: 0 2.5em; margin: 0; list-style: square}}
</style>
<h1>{0}</h1>
{1}</html>
)",
                       escape(title), body);
}

void save(const std::string& path, std::string_view page) {
    if (!(std::ofstream(path) << page << std::flush))
        throw InputError("{}: cannot write: {}", path, std::strerror(errno));
}

}  // namespace rocegate::html
