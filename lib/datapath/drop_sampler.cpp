#include "datapath/drop_sampler.hpp"

#include <rte_mbuf.h>

#include "datapath/copy_from.hpp"

namespace rocegate::datapath {

void DropSampler::copy(const rte_mbuf* frame, const Drop& drop) {
    DropSample sample{drop, frame->pkt_len};
    copy_from(frame, 0, std::span(sample.bytes).first(sample.kept().size()));
    samples_.push(sample);
}

}  // namespace rocegate::datapath
