//! A place in the line and a slot, which both clean up when they are dropped.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::{AccountSignal, Fleet, Grant, Queue, Signs};
use crate::limit::health::Ending;
use crate::limit::hosts::Ticket;

/// Takes a cancelled call out of the line, or returns the slot that it was just given.
pub(super) struct InLine<'a> {
    pub queue: &'a Arc<Queue>,
    pub ticket: &'a Ticket,
    pub granted: oneshot::Receiver<Grant>,
    pub has_left: bool,
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        if self.has_left {
            return;
        }
        self.queue.change(|state, now| {
            if state.waiters.remove(&self.ticket.number).is_some() {
                state.hosts.remove(now, self.ticket);
            }
        });
        if let Ok(grant) = self.granted.try_recv() {
            drop(Slot::new(self.queue, self.ticket, grant));
        }
    }
}

/// The right to have one request in flight. Dropping it frees the slot.
pub(crate) struct Slot<'a> {
    queue: &'a Arc<Queue>,
    ticket: &'a Ticket,
    grant: Grant,
    pub fleet: Option<Fleet>,
    pub is_rendered: bool,
    account: AccountSignal,
    signs: Signs,
}

impl<'a> Slot<'a> {
    pub(super) fn new(queue: &'a Arc<Queue>, ticket: &'a Ticket, grant: Grant) -> Slot<'a> {
        Slot {
            queue,
            ticket,
            grant,
            fleet: None,
            is_rendered: false,
            account: AccountSignal::Unknown,
            signs: Signs::default(),
        }
    }

    /// Frees the slot, and tells the queue what the attempt showed.
    pub fn finish(mut self, account: AccountSignal, signs: Signs) {
        self.account = account;
        self.signs = signs;
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let Grant {
            number,
            stamp,
            is_probe,
        } = self.grant;
        self.queue.change(|state, now| {
            if let AccountSignal::Accepted(capacity) | AccountSignal::Rejected { capacity, .. } =
                self.account
            {
                state.pace.note_limit(capacity.rates.all);
                state.render_pace.note_limit(capacity.rates.rendered);
            }
            match self.account {
                AccountSignal::Rejected { .. }
                    if self.is_rendered && state.render_pace.limit().is_some() =>
                {
                    state.render_pace.note_rejected(now)
                }
                AccountSignal::Rejected { .. } if state.pace.limit().is_some() => {
                    state.pace.note_rejected(now)
                }
                AccountSignal::Accepted(capacity) => {
                    state
                        .window
                        .note_accepted(now, stamp, state.in_flight, capacity)
                }
                AccountSignal::Rejected {
                    capacity,
                    is_requeued,
                } => {
                    let others = self
                        .fleet
                        .map_or(state.in_flight - 1, |fleet| fleet.others_in_flight);
                    state
                        .window
                        .note_rejected(now, stamp, others, capacity, is_requeued);
                }
                AccountSignal::Unknown => {}
            }
            state.in_flight -= 1;
            let workers = self.fleet.map_or(1, |fleet| fleet.workers);
            let ending = Ending {
                now,
                took: now - stamp.at,
                number,
                sign: self.signs.host,
                workers,
            };
            state.watch(&self.ticket.host, is_probe, ending, &self.signs);
        });
        self.queue.attempt_ended.notify_waiters();
    }
}
