//! Gathers what a gang's inter-pod terms, spread and preferences have to be judged against.

use gpu_types::cluster::PodTerm;

use super::{State, residents, spread};
use crate::{
    cluster::{Cluster, anchor_label},
    model::{Gang, GangId, reads_rank},
    placement::{Affinity, Preferred, Resident},
};

/// The inter-pod constraints on a gang, with the workers that they select. `None` if there are none.
pub fn of(state: &mut State, gang: &Gang) -> Option<Affinity> {
    gather(state, gang, None)
}

/// As [`of`], for a search that will itself count the ranks which the gang has placed already.
pub fn without_own_workers(state: &mut State, gang: &Gang) -> Option<Affinity> {
    gather(state, gang, Some(&gang.id))
}

fn gather(state: &mut State, gang: &Gang, except: Option<&GangId>) -> Option<Affinity> {
    let mut affinity = state.placer.affinity(gang, &state.cluster)?;
    let sets = gang.demand.sets.iter().map(|it| &it.constraints);
    let terms = sets.flat_map(|it| it.affinity.iter().chain(&it.anti_affinity));
    visit_residents(state, terms, |it, cluster| affinity.observe(it, cluster));
    (affinity.tallies()).for_each(|it| spread::count(state, it, except));
    Some(affinity)
}

/// A gang's preferences, with the pods that they count. `None` if none touches it.
pub fn preferred(state: &mut State, gang: &Gang) -> Option<Preferred> {
    let mut preferred = state.placer.preferred(gang, &state.cluster)?;
    let sets = gang.demand.sets.iter();
    let terms = sets
        .flat_map(|it| &it.constraints.preferences)
        .flat_map(|it| &it.pods);
    visit_residents(state, terms, |it, cluster| preferred.observe(it, cluster));
    (preferred.tallies()).for_each(|it| spread::count(state, it, None));
    Some(preferred)
}

/// Shows `visit` at least the residents that some of these terms select, each once.
fn visit_residents<'a>(
    state: &mut State,
    terms: impl Iterator<Item = &'a PodTerm> + Clone,
    mut visit: impl FnMut(Resident, &Cluster),
) {
    for (key, _) in terms.clone().filter_map(anchor_label) {
        state.running.index_residents_by(key);
    }
    let by_rank = terms.clone().any(reads_rank);
    for who in residents::candidates(state, terms) {
        if !residents::is_gone(state, &who) {
            residents::visit(state, &who, by_rank, &mut |it| visit(it, &state.cluster));
        }
    }
}
