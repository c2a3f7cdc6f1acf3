//! A permit, for people.

use super::Permit;
use crate::skill::{Engine, Mode};
use crate::text::commas;

impl Permit {
    /// Labelled lines that say all that the run may do.
    pub fn in_words(&self) -> Vec<(&'static str, String)> {
        let Self { mode, engine, data_class, limits, paths, .. } = self;
        let or = |text: String, empty: &str| if text.is_empty() { empty.to_owned() } else { text };
        let mut lines = vec![("mode", format!("{mode}, {engine} engine, {data_class} data"))];
        if *engine != Engine::Script {
            lines.push(("model", or(commas(&self.model), "that of the first provider with a key")));
            lines.push(("tools", or(commas(&self.tools), "none")));
        }
        lines.push(("reads", or(commas(&self.egress), "no host")));
        for (name, secret) in &self.secrets {
            let goes = secret.binding.as_ref().map_or("nowhere".to_owned(), |binding| {
                format!("to {} in {}", commas(&binding.hosts), commas(&binding.inject))
            });
            lines.push(("secret", format!("{name}{} goes {goes}", if secret.optional { " (optional)" } else { "" })));
        }
        for (name, server) in &self.mcp {
            let (target, reads) = (server.target.as_deref().unwrap_or("not defined"), commas(&server.reads));
            let keys = or(commas(server.secrets.keys()), "no secret of its own");
            lines.push(("mcp", format!("{name} ({target}, with {keys}); reads: {}", or(reads, "none"))));
        }
        lines.extend(
            self.search.iter().map(|it| ("search", format!("by {}, at most {} a run", it.service, it.max_per_run))),
        );
        lines.extend((!self.env.is_empty()).then(|| ("settings", commas(&self.env))));
        lines.extend(self.effects.iter().map(|effect| {
            ("effect", format!("{} ({}), at most {} a run", effect.target, effect.kind, effect.max_per_run))
        }));
        lines.push(("notifies", self.notify.in_words()));
        lines.extend(self.memory.in_words(self.deliver).map(|words| ("memory", words)));
        if *mode == Mode::Write {
            let owned = or(commas(paths.write.patterns()), "nothing");
            lines.push(("writes", format!("{owned}, less protected paths; delivered by {}", self.deliver)));
        }
        for (label, set) in [("proposes", &paths.proposes), ("hidden", &paths.hidden), ("shared", &paths.share)] {
            lines.extend((!set.patterns().is_empty()).then(|| (label, commas(set.patterns()))));
        }
        lines.extend((!self.upload.is_empty()).then(|| ("uploads", format!("its output to {}", commas(&self.upload)))));
        lines.extend(paths.range.iter().map(|range| {
            let [read, write] = [&range.read, &range.write].map(|set| or(commas(set.patterns()), "nothing"));
            ("range", format!("its grant lets it see {read}, and change {write}"))
        }));
        lines.extend(self.attest.then(|| ("attests", "its output and record".to_owned())));
        let spend = if *engine == Engine::Script {
            String::new()
        } else {
            format!(", {} turns, ${}", limits.turns, limits.usd)
        };
        lines.push((
            "limits",
            format!("{}{spend}, {} of memory, {} processes", limits.timeout, limits.memory, limits.processes),
        ));
        lines
    }
}
