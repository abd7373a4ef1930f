//! One call's part in learning the tiers.
//!
//! A place whose tier is not known gets only a few pages at a time: its learners. Of the pages that fall short, only a
//! few climb into the unknown: the scouts. The others wait for what those find, and hold no slot meanwhile.

use std::sync::Arc;

use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;

use super::choose::Climb;
use super::ladder::{Shortfall, Step, Tried};
use super::lesson::{Futility, HostLesson, Lesson};
use super::lessons::{AllHosts, Crew, FUTILE_CLIMBS_OF_A_HOST, FUTILE_CLIMBS_OF_A_PLACE, Lessons};
use super::place::kind_of_path;
use crate::request::Target;

const LEARNERS_OF_A_PLACE: u32 = 5;
/// Once an auto mode has got past so many paid challenges on new places, the next new place begins with it.
const RESCUES_BEFORE_AUTO_GOES_FIRST: u32 = 20;
/// Past this, hosts that nothing is being fetched from are forgotten.
const MOST_HOSTS: usize = 50_000;

pub(crate) enum Move {
    Buy(Choice),
    /// Until this ends, and then ask again.
    Wait(OwnedNotified),
    Stop,
}

pub(crate) struct Choice {
    pub step: Step,
    /// It may well fail, so it is not worth all its retries.
    pub is_guess: bool,
    /// Climbing has not been given up, so that a wall, or a lack, does not count against the host yet.
    pub excuses_walls: bool,
    pub excuses_lacks: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scouting {
    NotYet,
    For(Shortfall),
    Over,
}

/// One call's part. Dropping it makes room for another learner or scout.
pub(crate) struct Climber<'a> {
    lessons: &'a Lessons,
    host: Arc<str>,
    place: String,
    is_learner: bool,
    /// Its next step is the place's start, which may change while it waits for a slot.
    follows_the_start: bool,
    scouting: Scouting,
}

/// The parts of the state that concern one call.
struct View<'a> {
    all: &'a mut AllHosts,
    host: &'a mut HostLesson,
    lesson: &'a mut Lesson,
    crew: &'a mut Crew,
    scouts_of_host: u32,
    news: &'a Arc<Notify>,
}

impl<'a> Climber<'a> {
    pub fn new(lessons: &'a Lessons, name: Arc<str>, target: &Target) -> Climber<'a> {
        let state = &mut *lessons.0.lock();
        if state.hosts.len() >= MOST_HOSTS && !state.hosts.contains_key(&name) {
            state.hosts.retain(|_, host| !host.crews.is_empty());
            state.changed.retain(|name| state.hosts.contains_key(name));
        }
        let host = state.hosts.entry(name.clone()).or_default();
        let place = host.lesson.place_for(kind_of_path(target.url()));
        host.lesson.places.entry(place.clone()).or_default();
        host.crews.entry(place.clone()).or_default().calls += 1;
        Climber {
            lessons,
            host: name,
            place,
            is_learner: false,
            follows_the_start: false,
            scouting: Scouting::NotYet,
        }
    }

    fn with_view<T>(&mut self, work: impl FnOnce(&mut Self, &mut View<'_>) -> T) -> T {
        let state = &mut *self.lessons.0.lock();
        state.changed.insert(self.host.clone());
        let host = state.hosts.entry(self.host.clone()).or_default();
        let (place, mut lesson) = host
            .lesson
            .places
            .remove_entry(&self.place)
            .unwrap_or_else(|| (self.place.clone(), Lesson::default()));
        let before = (lesson.start.clone(), lesson.rescue.clone());
        let mut view = View {
            all: &mut state.all,
            host: &mut host.lesson,
            lesson: &mut lesson,
            scouts_of_host: host.crews.values().map(|crew| crew.scouts).sum(),
            crew: host.crews.entry(place.clone()).or_default(),
            news: &host.news,
        };
        let done = work(self, &mut view);
        if before != (lesson.start.clone(), lesson.rescue.clone()) {
            host.news.notify_waiters();
        }
        host.lesson.places.insert(place, lesson);
        done
    }

    pub fn next_move(&mut self, climb: &Climb) -> Move {
        self.with_view(|climber, view| {
            climber.follows_the_start = false;
            match climb.shortfall() {
                None if climb.tried.is_empty() => climber.first_move(view, climb),
                None => Move::Stop,
                Some(shortfall) => climber.later_move(view, climb, shortfall),
            }
        })
    }

    fn first_move(&mut self, view: &mut View<'_>, climb: &Climb) -> Move {
        if let Some(start) = climb.open_step(view.lesson.start.as_ref()) {
            let price = view.lesson.price;
            let is_cheaper = |step: &&Step| {
                if start.is_auto() {
                    step.price < price
                } else {
                    climb.ladder.position(&step.rung) < climb.ladder.position(&start.rung)
                }
            };
            let cheaper: Vec<_> = climb
                .open_steps()
                .filter(|step| !step.is_auto())
                .filter(is_cheaper)
                .collect();
            if let Some(trial) = view.lesson.take_trial(&cheaper) {
                return view.buy(trial, true);
            }
            self.follows_the_start = climb.closed.is_empty();
            return view.buy(start, false);
        }

        let Some(mut cheapest) = climb.open_steps().next() else {
            return Move::Stop;
        };
        if !self.is_learner && !view.lesson.has_free_walls {
            if view.crew.learners >= view.share_of(LEARNERS_OF_A_PLACE) {
                return Move::Wait(view.news.clone().notified_owned());
            }
            view.crew.learners += 1;
            self.is_learner = true;
        }
        if view.all.auto_rescues >= RESCUES_BEFORE_AUTO_GOES_FIRST {
            cheapest = climb.auto_beside(cheapest).unwrap_or(cheapest);
        }
        view.buy(cheapest, !cheapest.is_auto())
    }

    fn later_move(&mut self, view: &mut View<'_>, climb: &Climb, shortfall: Shortfall) -> Move {
        let start = view
            .lesson
            .start
            .as_ref()
            .filter(|_| view.lesson.is_proven || shortfall != Shortfall::Incomplete);
        let hint = climb
            .open_step(view.host.last_rescue.as_ref())
            .filter(|hint| {
                start.is_none()
                    && climb.suits(hint)
                    && view.lesson.futility.of(shortfall).failed == 0
            });
        if let Some(known) = climb
            .open_step(start)
            .or(climb.open_step(view.lesson.rescue.as_ref()))
        {
            return view.buy(known, false);
        }

        // Where other pages have their fields, only a browser can bring a missing one.
        let is_pointless =
            shortfall == Shortfall::Incomplete && view.lesson.is_proven && climb.has_rendered();
        let suggested = hint.or(climb.suggested_step()).filter(|_| !is_pointless);
        match (self.scouting, suggested) {
            (Scouting::For(_), Some(step)) if !view.has_seen_enough(climb) => {
                return view.scout(climb, step);
            }
            (Scouting::For(_), _) => self.give_up_scouting(view, climb),
            (Scouting::NotYet, Some(step)) if view.may_scout(shortfall) => {
                self.begin_scouting(view, shortfall);
                return view.scout(climb, step);
            }
            (Scouting::NotYet, None) if view.lesson.start.is_none() => {
                view.note_futile(shortfall, climb)
            }
            _ => {}
        }

        if suggested.is_some() {
            if view.crew.scouts > 0
                || (self.scouting == Scouting::NotYet && view.scouts_of_host > 0)
            {
                return Move::Wait(view.news.clone().notified_owned());
            }
            if self.scouting == Scouting::NotYet
                && view.doubts_the_fields(shortfall)
                && view.all.scouts > 0
            {
                return Move::Wait(view.all.scout_ended.clone().notified_owned());
            }
            view.lesson.has_held_back = true;
            view.all.has_held_back |= view.doubts_the_fields(shortfall)
                && view.all.futility.failed >= view.all.most_futile();
        }
        view.settle_for_less(climb, shortfall);
        Move::Stop
    }

    /// Whether the step that was chosen is no longer the one to take.
    pub fn is_outdated(&self, step: &Step) -> bool {
        let state = self.lessons.0.lock();
        let lesson = state
            .hosts
            .get(&self.host)
            .and_then(|host| host.lesson.places.get(&self.place));
        self.follows_the_start
            && lesson.is_none_or(|lesson| lesson.start.as_ref() != Some(&step.rung))
    }

    /// The step has brought a page with everything that is required. `tried` is that try.
    pub fn succeeded(&mut self, climb: &Climb, step: &Step, tried: &Tried) {
        self.with_view(|climber, view| {
            let billed = climb
                .ladder
                .billed_as(&tried.provider, tried.charge)
                .filter(|_| step.is_auto());
            let price = billed.unwrap_or(step).price;
            // Where an auto mode had nothing to do, the place does not need it.
            let step = billed
                .filter(|billed| billed.price == step.price && view.lesson.start.is_none())
                .unwrap_or(step);
            let is_rescue = !climb.tried.is_empty();
            if is_rescue && view.lesson.start.as_ref() != Some(&step.rung) {
                let was_paid_for = climb.tried.iter().any(|tried| tried.charge.is_paid());
                view.all.auto_rescues +=
                    u32::from(step.is_auto() && was_paid_for && view.lesson.start.is_none());
                view.host.last_rescue = Some(step.rung.clone());
                if std::mem::take(&mut view.lesson.has_held_back) {
                    view.all.reopened.hosts.insert(climber.host.clone());
                }
                if climb
                    .shortfall()
                    .is_some_and(|shortfall| view.doubts_the_fields(shortfall))
                {
                    view.all.field_rescues += 1;
                    view.all.reopened.everywhere |= std::mem::take(&mut view.all.has_held_back);
                }
                for shortfall in climb.tried.iter().filter_map(|tried| tried.shortfall) {
                    *view.lesson.futility.of(shortfall) = Futility::default();
                    *view.host.futility.of(shortfall) = Futility::default();
                }
            }

            view.lesson.has_free_walls = false;
            view.lesson
                .note_success(&climb.ladder, step, price, is_rescue);
        });
    }

    pub fn missed(&mut self, step: &Step, shortfall: Shortfall) {
        self.with_view(|_, view| view.lesson.note_miss(&step.rung, shortfall));
    }

    /// The climb has ended with a failure that says nothing about the tier. It was in vain all the same.
    pub fn give_up(&mut self, climb: &Climb) {
        self.with_view(|climber, view| climber.give_up_scouting(view, climb));
    }

    fn begin_scouting(&mut self, view: &mut View<'_>, shortfall: Shortfall) {
        self.scouting = Scouting::For(shortfall);
        view.crew.scouts += 1;
        view.lesson.futility.of(shortfall).passed_over = 0;
        view.host.futility.of(shortfall).passed_over = 0;
        if shortfall == Shortfall::Incomplete {
            view.all.scouts += 1;
            view.all.futility.passed_over = 0;
        }
    }

    fn give_up_scouting(&mut self, view: &mut View<'_>, climb: &Climb) {
        if let Scouting::For(began_with) = self.scouting {
            view.note_futile(began_with, climb);
            // A shell that turns out to lack a field has been in vain for both.
            if let Some(Shortfall::Incomplete) = climb
                .shortfall()
                .filter(|_| began_with != Shortfall::Incomplete)
            {
                *view.lesson.futility.of(began_with) = Futility::default();
                *view.host.futility.of(began_with) = Futility::default();
                view.note_futile(Shortfall::Incomplete, climb);
            }
        }
        self.end_scouting(view);
    }

    fn end_scouting(&mut self, view: &mut View<'_>) {
        let Scouting::For(shortfall) = std::mem::replace(&mut self.scouting, Scouting::Over) else {
            return;
        };
        view.crew.scouts -= 1;
        view.scouts_of_host -= 1;
        view.news.notify_waiters();
        if shortfall == Shortfall::Incomplete {
            view.all.scouts -= 1;
            view.all.scout_ended.notify_waiters();
        }
    }
}

impl Drop for Climber<'_> {
    fn drop(&mut self) {
        self.with_view(|climber, view| {
            climber.end_scouting(view);
            view.crew.calls -= 1;
            if climber.is_learner {
                view.crew.learners -= 1;
                view.news.notify_waiters();
            }
        });
        if let Some(host) = self.lessons.0.lock().hosts.get_mut(&self.host) {
            host.crews.retain(|_, crew| crew.calls > 0);
        }
    }
}

impl View<'_> {
    fn share_of(&self, calls: u32) -> u32 {
        calls.div_ceil(self.all.peers + 1)
    }

    fn buy(&mut self, step: &Step, is_guess: bool) -> Move {
        self.lesson.note_tested(&step.rung);
        Move::Buy(Choice {
            step: step.clone(),
            is_guess,
            excuses_walls: self.has_hope(Shortfall::Blocked),
            excuses_lacks: self.has_hope(Shortfall::Incomplete),
        })
    }

    fn has_hope(&mut self, shortfall: Shortfall) -> bool {
        self.lesson.futility.of(shortfall).failed < FUTILE_CLIMBS_OF_A_PLACE
            && self.host.futility.of(shortfall).failed < FUTILE_CLIMBS_OF_A_HOST
            && !(self.doubts_the_fields(shortfall)
                && self.all.futility.failed >= self.all.most_futile())
    }

    /// Where another scout has taken the suggested step, this one takes a cheaper step that none has.
    fn scout(&mut self, climb: &Climb, suggested: &Step) -> Move {
        let is_taken = !suggested.is_auto() && self.lesson.tested.contains(&suggested.rung);
        let untested = climb.open_steps().find(|step| {
            !step.is_auto()
                && step.price < suggested.price
                && !self.lesson.tested.contains(&step.rung)
        });
        match untested {
            Some(step) if is_taken && climb.shortfall() == Some(Shortfall::Blocked) => {
                self.buy(step, true)
            }
            _ => self.buy(suggested, false),
        }
    }

    fn doubts_the_fields(&self, shortfall: Shortfall) -> bool {
        shortfall == Shortfall::Incomplete && !self.lesson.is_proven
    }

    fn may_scout(&mut self, shortfall: Shortfall) -> bool {
        self.crew.scouts < self.share_of(FUTILE_CLIMBS_OF_A_PLACE)
            && self
                .lesson
                .futility
                .of(shortfall)
                .allows(FUTILE_CLIMBS_OF_A_PLACE, self.crew.scouts)
            && self
                .host
                .futility
                .of(shortfall)
                .allows(FUTILE_CLIMBS_OF_A_HOST, self.scouts_of_host)
            && (!self.doubts_the_fields(shortfall)
                || self
                    .all
                    .futility
                    .allows(self.all.most_futile(), self.all.scouts))
    }

    /// A dearer tier that brings the same sound page ends a climb. Only the last scout of a place that has never had
    /// its fields goes on, in case the site hides them from some addresses.
    fn has_seen_enough(&self, climb: &Climb) -> bool {
        let is_last_chance = !self.lesson.is_proven
            && self.lesson.futility.fields.failed + 1 == FUTILE_CLIMBS_OF_A_PLACE;
        climb.brought_the_same
            && climb.shortfall() == Some(Shortfall::Incomplete)
            && !is_last_chance
    }

    fn note_futile(&mut self, shortfall: Shortfall, climb: &Climb) {
        self.lesson.futility.of(shortfall).failed += 1;
        self.host.futility.of(shortfall).failed += 1;
        if shortfall == Shortfall::Incomplete {
            self.all.futility.failed += u32::from(!self.lesson.is_proven);
        } else {
            self.lesson.has_free_walls = !self.has_hope(shortfall)
                && !climb.tried.iter().any(|tried| tried.charge.may_cost());
        }
    }

    /// The page goes without. If it is sound, the cheapest tier that brought it is the place's, until one does better.
    fn settle_for_less(&mut self, climb: &Climb, shortfall: Shortfall) {
        self.lesson.futility.of(shortfall).passed_over += 1;
        self.host.futility.of(shortfall).passed_over += 1;
        self.all.futility.passed_over += u64::from(self.doubts_the_fields(shortfall));
        if climb.tried.iter().any(|tried| tried.charge.may_cost()) {
            self.lesson.has_free_walls = false;
        }
        let is_sound = |step: &&Step| {
            climb.tried.iter().any(|tried| {
                tried.shortfall == Some(Shortfall::Incomplete)
                    && tried.provider == step.rung.provider
                    && tried.tier == step.rung.tier
            })
        };
        if self.lesson.start.is_none()
            && let Some(sound) = climb.ladder.0.iter().find(is_sound)
        {
            self.lesson.start = Some(sound.rung.clone());
            self.lesson.price = sound.price;
        }
    }
}
