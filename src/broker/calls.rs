//! What the broker keeps about each `secretcurl` call until the call asks for it.

use std::collections::VecDeque;
use std::sync::Mutex;

use url::{Origin, Url};

use crate::http::call::Note;
use crate::mutex::locked;

const MAX_CALLS: usize = 1024;
const MAX_ITEMS: usize = 64;

/// Oldest first. A call that was killed never asks, and is dropped in its turn.
#[derive(Default)]
pub struct Calls(Mutex<VecDeque<Call>>);

#[derive(Default)]
struct Call {
    id: String,
    notes: Vec<Note>,
    /// Where redirects to another origin have sent it.
    led_to: Vec<Origin>,
}

impl Calls {
    pub fn note(&self, id: &str, note: Note) {
        self.change(id, |call| push_bounded(&mut call.notes, note));
    }

    /// Takes in a redirect from `from` to `to`.
    pub fn redirected(&self, id: &str, from: &Url, to: &Url) {
        if from.origin() != to.origin() {
            self.change(id, |call| push_bounded(&mut call.led_to, to.origin()));
        }
    }

    pub fn was_led_to(&self, id: &str, url: &Url) -> bool {
        let calls = locked(&self.0);
        calls.iter().any(|call| call.id == id && call.led_to.contains(&url.origin()))
    }

    pub fn end(&self, id: &str) -> Vec<Note> {
        let mut calls = locked(&self.0);
        let index = calls.iter().position(|call| call.id == id);
        index.and_then(|index| calls.remove(index)).unwrap_or_default().notes
    }

    fn change(&self, id: &str, change: impl FnOnce(&mut Call)) {
        let mut calls = locked(&self.0);
        if let Some(call) = calls.iter_mut().find(|call| call.id == id) {
            return change(call);
        }
        if calls.len() >= MAX_CALLS {
            calls.pop_front();
        }
        let mut call = Call { id: id.to_owned(), ..Call::default() };
        change(&mut call);
        calls.push_back(call);
    }
}

fn push_bounded<T>(items: &mut Vec<T>, item: T) {
    if items.len() >= MAX_ITEMS {
        items.remove(0);
    }
    items.push(item);
}
