#include "ha/node.hpp"

namespace rocegate::ha {

using conntrack::GroupRole;

Node::Node(control::Controller& controller, Network& network, MacTable& hosts,
           const Settings& settings, Time now)
    : controller_(controller),
      network_(network),
      hosts_(hosts),
      id_{settings.rank.run, settings.rank.guid, settings.address} {
    if (settings.is_active)
        coordinator_.emplace(settings.rank, settings.address, settings.sync_state, now);
    take_role(now);
}

Node::~Node() {
    client_.reset();
    controller_.set_role(coordinator_ ? GroupRole::cut_off : GroupRole::standby);
}

void Node::set_input(const Input& input, Time now) {
    input_ = input;
    take_role(now);
}

void Node::receive(LinkId link, std::span<const std::uint8_t> message, Time now) try {
    if (client_ && client_->has_link(link)) {
        client_->receive(decode_message<MasterMessage>(message), now);
    } else if (server_) {
        server_->receive(link, decode_message<MemberMessage>(message), now);
    } else {
        network_.close(link);
    }
} catch (const InputError& error) {
    network_.close(link);
    note_closed(link, error.what(), now);
}

void Node::note_closed(LinkId link, const std::string& error, Time now) {
    if (client_ && client_->has_link(link)) client_->note_closed(error, now);
    if (server_) server_->note_closed(link, now);
}

void Node::hear(const ReceivedAnnouncement& received, Time now) {
    coordinator_.value().hear(received, now);
    take_role(now);
}

void Node::take(const EtcdAnswer& answer, Time now) {
    coordinator_.value().take(answer, now);
    take_role(now);
    next_tick_ = now;
}

void Node::take_role(Time now) {
    const bool is_kept_out = coordinator_ && coordinator_->is_kept_out();
    const std::optional<MemberId> master = is_kept_out    ? std::nullopt
                                           : coordinator_ ? coordinator_->master()
                                                          : input_.elected;
    const std::uint64_t term = coordinator_ ? coordinator_->term() : 0;
    const bool leads = master && master->run == id_.run;
    const GroupRole member_role = !coordinator_                ? GroupRole::standby
                                  : coordinator_->is_cut_off() ? GroupRole::cut_off
                                                               : GroupRole::active_member;
    if (client_ && (!master || !client_->follows(*master, term))) client_.reset();
    // What one term has confirmed says nothing of the next one's members.
    if (!leads || (server_ && server_->term() != term)) {
        controller_.set_role(member_role);
        server_.reset();
    }
    if (leads && !server_) {
        server_.emplace(controller_, network_, hosts_, id_.run, term);
        controller_.set_role(coordinator_ ? GroupRole::active_master : GroupRole::master);
    }
    // The record may still name this member's own address, from before it restarted.
    if (master && !leads && !client_ && master->address != id_.address)
        client_.emplace(controller_, network_, hosts_, id_, *master, term, now);

    if (client_) client_->set_can_send(input_.can_send);
    if (!server_ || !coordinator_) return;
    server_->set_can_send(input_.can_send);
    server_->require(coordinator_->required(), coordinator_->record().in_step, now);
}

void Node::coordinate(Time now) {
    Coordinator::Input input{.is_fit = input_.is_fit,
                             .table = controller_.tables().replication->version};
    if (client_) {
        input.has_heard_master = client_->take_sign_of_life();
        input.in_step_with = client_->in_step_with();
    } else if (server_) {
        input.lagging = server_->lagging(now);
        input.caught_up = server_->caught_up(now);
    }
    const auto request = coordinator_->advance(input, now);
    // A member that the request adds to the set must be required before anything more is confirmed.
    take_role(now);
    if (request) network_.ask_etcd(*request);
    if (const auto announcement = coordinator_->announce(now)) network_.announce(*announcement);
    has_joined_ |= server_ || (client_ && client_->is_whole()) || coordinator_->is_cut_off();
    next_tick_ = now + kInterval / 2;
}

void Node::advance(Time now) {
    if (coordinator_ && now >= next_tick_) coordinate(now);
    if (server_) server_->advance(now);
    if (client_) client_->advance(now);
}

Time Node::next_deadline() const {
    return std::min({coordinator_ ? next_tick_ : Time::max(),
                     server_ ? server_->next_deadline() : Time::max(),
                     client_ ? client_->next_deadline() : Time::max()});
}

Node::Progress Node::progress() const {
    return {controller_.tables().replication->version, client_ ? client_->in_step_with() : 0,
            server_.has_value(), !server_ || server_->is_flushed(), has_joined_};
}

bool Node::is_stalled() const {
    return client_ ? client_->is_master_stalled() : controller_.confirmations().is_stalled();
}

}  // namespace rocegate::ha
