//! Where a run's notifications may go. Pure.

use serde::{Deserialize, Serialize};

use crate::config::{Channel, Config, DataClass};
use crate::text::commas;

const DEFAULT_MAX_PER_RUN: u32 = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NotifyRules {
    /// Each is used if its variables are set.
    pub channels: Vec<Channel>,
    pub max_per_run: u32,
}

impl NotifyRules {
    pub(super) fn decide(config: &Config, skill: &str) -> Self {
        let (own, all) = (config.entry(skill).notify, config.notify.clone());
        let max_per_run = own.max_per_run.or(all.max_per_run).unwrap_or(DEFAULT_MAX_PER_RUN);
        let cleared = config.class_of(skill) != DataClass::Confidential
            || own.confidential.or(all.confidential).is_some_and(|flag| flag.0);
        let listed = own.channels.or(all.channels);
        let is_listed = |channel: &Channel| listed.as_ref().is_none_or(|listed| listed.0.contains(channel));
        let channels = Channel::ALL.into_iter().filter(|channel| cleared && max_per_run > 0 && is_listed(channel));
        Self { channels: channels.collect(), max_per_run }
    }

    pub(super) fn in_words(&self) -> String {
        match &self.channels[..] {
            [] => "no channel".to_owned(),
            channels => format!("{}, where set; at most {} a run", commas(channels), self.max_per_run),
        }
    }
}
