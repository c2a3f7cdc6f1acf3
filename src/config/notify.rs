//! `notify`: where a skill's messages may go.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use crate::skill::{Flag, List, set_even_if_empty};

crate::words! {
    Channel, "channel" { Slack = "slack", Discord = "discord", Telegram = "telegram", Email = "email" }
}

impl Channel {
    pub const ALL: [Self; 4] = [Self::Slack, Self::Discord, Self::Telegram, Self::Email];

    /// The variables that must all be set for it to be used.
    pub fn secrets(self) -> &'static [&'static str] {
        match self {
            Self::Slack => &["SLACK_WEBHOOK_URL"],
            Self::Discord => &["DISCORD_WEBHOOK_URL"],
            Self::Telegram => &["TELEGRAM_BOT_TOKEN", "TELEGRAM_CHAT_ID"],
            Self::Email => &["RESEND_API_KEY", "NOTIFY_EMAIL_TO"],
        }
    }

    pub fn settings(self) -> &'static [&'static str] {
        match self {
            Self::Email => &["NOTIFY_MIN_SEVERITY", "NOTIFY_EMAIL_FROM", "NOTIFY_EMAIL_SUBJECT_PREFIX"],
            _ => &["NOTIFY_MIN_SEVERITY"],
        }
    }
}

/// A skill's own keys replace those at the top.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct NotifyEntry {
    /// The channels that may be used. The default is all.
    #[serde(deserialize_with = "set_even_if_empty")]
    pub channels: Option<List<Channel>>,
    /// How many messages a run may send. The default is 10.
    pub max_per_run: Option<u32>,
    /// Whether a run with confidential data may notify.
    pub confidential: Option<Flag>,
}

/// `false` stands for no channel, and `true` for all.
pub(super) fn flag_or_entry<'de, D: Deserializer<'de>>(deserializer: D) -> Result<NotifyEntry, D::Error> {
    struct Either;

    impl<'de> Visitor<'de> for Either {
        type Value = NotifyEntry;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("true, false, or keys like { channels: [slack], max-per-run: 3 }")
        }

        fn visit_bool<E: de::Error>(self, on: bool) -> Result<NotifyEntry, E> {
            let channels = Channel::ALL.into_iter().filter(|_| on).collect();
            Ok(NotifyEntry { channels: Some(List(channels)), ..NotifyEntry::default() })
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<NotifyEntry, E> {
            self.visit_bool(text.parse::<Flag>().map_err(E::custom)?.0)
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<NotifyEntry, A::Error> {
            NotifyEntry::deserialize(de::value::MapAccessDeserializer::new(map))
        }
    }

    deserializer.deserialize_any(Either)
}
