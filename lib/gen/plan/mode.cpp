#include "gen/plan/mode.hpp"

namespace rocegate::gen {

namespace {

void check_role(const Profile& profile) {
    refuse_if((profile.role == Role::client) == profile.peers.empty(),
              "--peer and --role client go together");
    if (!profile.is_local()) {
        refuse_if(!profile.has_addresses(),
                  "one end of a connection needs an --address of its own");
        refuse_if(!profile.handshakes, "a peer needs handshakes, so leave out --no-cm");
        refuse_if(profile.pattern == Pattern::ring, "a ring needs all its hosts in one generator");
    }
}

void check_reliable_mode(const Profile& profile) {
    refuse_if(profile.churn != 0 || profile.fault_share != 0 || profile.flooder,
              "--churn, --faults and --flood are not for reliable mode");
    for (const Verb verb : profile.verbs) {
        refuse_if(verb == Verb::ud || verb == Verb::cnp,
                  "reliable mode has no --op ud or cnp; it sends CNPs by itself");
        refuse_if(profile.pattern == Pattern::ring &&
                      (verb == Verb::read || verb == Verb::fetch_add || verb == Verb::cmp_swap),
                  "a ring passes its data on by --op send, send_imm, write or write_imm");
    }
}

}  // namespace

void decide_mode(Profile& profile, const Load& load) {
    if (!profile.peers.empty() && profile.role == Role::both) profile.role = Role::client;
    profile.is_reliable |= !profile.is_local() || profile.pattern == Pattern::ring || load.rounds ||
                           load.stagger != Duration::zero();
    check_role(profile);
    if (!profile.is_reliable) return;
    profile.acks = false;  // the responders send their own
    check_reliable_mode(profile);
}

}  // namespace rocegate::gen
