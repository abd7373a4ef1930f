//! What calls have learnt together.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::ladder::{Ladder, Step};
use super::lesson::{Futilities, Futility, HostLesson};
use super::place::kind_of_path;
use crate::request::Target;

/// How many climbs in a row may bring nothing, counting those under way.
pub(super) const FUTILE_CLIMBS_OF_A_PLACE: u32 = 3;
pub(super) const FUTILE_CLIMBS_OF_A_HOST: u32 = 5;
/// The same for missing fields, over all places that have never had them. The selector may simply be wrong. Each such
/// place where a climb does bring them allows as many more.
const FUTILE_CLIMBS_OF_ALL: u32 = 4;

/// The cheapest tier that works for each host, as far as it is known.
#[derive(Debug, Default)]
pub struct Lessons(pub(super) Mutex<State>);

#[derive(Debug, Default)]
pub(super) struct State {
    pub hosts: HashMap<Arc<str>, Host>,
    pub changed: HashSet<Arc<str>>,
    pub all: AllHosts,
}

#[derive(Debug, Default)]
pub(super) struct AllHosts {
    /// The places whose fields only a climb has brought.
    pub field_rescues: u32,
    /// A page has gone without a climb, for no other reason than `futility`.
    pub has_held_back: bool,
    pub reopened: Reopened,
    pub futility: Futility,
    pub scouts: u32,
    pub scout_ended: Arc<Notify>,
    pub auto_rescues: u32,
    /// How many other processes are learning the same.
    pub peers: u32,
}

/// Where pages that went without a climb are now worth asking for again.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Reopened {
    /// On every host.
    pub everywhere: bool,
    /// On these.
    pub hosts: HashSet<Arc<str>>,
}

#[derive(Debug, Default)]
pub(super) struct Host {
    pub lesson: HostLesson,
    pub crews: HashMap<String, Crew>,
    pub news: Arc<Notify>,
}

/// The calls that are under way for one place.
#[derive(Debug, Default)]
pub(super) struct Crew {
    pub calls: u32,
    pub learners: u32,
    pub scouts: u32,
}

impl AllHosts {
    pub fn most_futile(&self) -> u32 {
        FUTILE_CLIMBS_OF_ALL.saturating_mul(1 + self.field_rescues)
    }
}

impl Lessons {
    /// The hosts whose lessons have changed since this was last called, each with its lesson as JSON.
    pub fn take_changed(&self) -> Vec<(Arc<str>, String)> {
        let state = &mut *self.0.lock();
        let with_lesson = |name: Arc<str>| {
            let lesson = serde_json::to_string(&state.hosts.get(&name)?.lesson).ok()?;
            Some((name, lesson))
        };
        state.changed.drain().filter_map(with_lesson).collect()
    }

    /// Where climbing has turned out to pay, after it was given up, since this was last called.
    pub fn take_reopened(&self) -> Reopened {
        std::mem::take(&mut self.0.lock().all.reopened)
    }

    /// Takes over a lesson from [`Lessons::take_changed`]. One that cannot be read is simply learnt again.
    pub fn adopt(&self, host: &str, lesson: &str) {
        let Ok(lesson) = serde_json::from_str::<HostLesson>(lesson) else {
            return;
        };
        let state = &mut *self.0.lock();

        let host = state.hosts.entry(host.into()).or_default();
        host.lesson = lesson;
        host.news.notify_waiters();
    }

    /// Forgets which climbs were in vain, as when other fields are wanted or other tiers allowed.
    pub fn without_futility(lesson: &str) -> String {
        let mut lesson: HostLesson = serde_json::from_str(lesson).unwrap_or_default();
        lesson.futility = Futilities::default();
        for place in lesson.places.values_mut() {
            place.futility = Futilities::default();
            place.is_proven = false;
        }
        serde_json::to_string(&lesson).unwrap_or_default()
    }

    /// Lets each host on which climbing was given up have one more try, since a site may have changed.
    pub fn renew_hope(&self) {
        for host in self.0.lock().hosts.values_mut() {
            host.lesson.futility.lower_to(FUTILE_CLIMBS_OF_A_HOST - 1);
            for place in host.lesson.places.values_mut() {
                place.futility.lower_to(FUTILE_CLIMBS_OF_A_PLACE - 1);
            }
        }
    }

    /// Says how many processes share the work, so that together they send no more scouts than one would.
    pub fn share_among(&self, workers: usize) {
        self.0.lock().all.peers = workers.saturating_sub(1) as u32;
    }

    /// The step that a page is expected to come from, if its place is known.
    pub(crate) fn expected<'a>(&self, target: &Target, ladder: &'a Ladder) -> Option<&'a Step> {
        let state = self.0.lock();
        let host = &state.hosts.get(target.host())?.lesson;
        let lesson = host
            .places
            .get(&host.place_for(kind_of_path(target.url())))?;
        let start = &ladder.0[ladder.position(lesson.start.as_ref()?)?];
        let mut billed = ladder
            .0
            .iter()
            .filter(|step| step.route == start.route && !step.is_auto());
        Some(
            billed
                .find(|step| start.is_auto() && step.price == lesson.price)
                .unwrap_or(start),
        )
    }
}
