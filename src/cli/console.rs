//! All that the command line prints: redacted, and never a command to a terminal or to Actions.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, Report};
use serde::Serialize;

use crate::config::Config;
use crate::env::Env;
use crate::error::{Context, Error, Result};
use crate::finding::{Finding, Severity};
use crate::secret::{Redactor, Vault};

/// Cheap to clone.
#[derive(Clone)]
pub struct Console {
    env: Arc<Env>,
    repository: Option<Arc<Path>>,
    redactor: Arc<OnceLock<Redactor>>,
    /// Why something did not reach stdout.
    lost: Arc<OnceLock<io::Error>>,
    in_actions: bool,
    pub colour: bool,
}

impl Console {
    pub fn new(env: &Env, repository: Option<&Path>) -> Self {
        Self {
            env: Arc::new(env.clone()),
            repository: repository.map(Into::into),
            redactor: Arc::default(),
            lost: Arc::default(),
            in_actions: env.get("GITHUB_ACTIONS").is_some(),
            colour: io::stderr().is_terminal() && env.get("NO_COLOR").is_none() && env.get("TERM") != Some("dumb"),
        }
    }

    /// For what does not come from a run, which redacts all that it gives.
    pub fn redactor(&self) -> &Redactor {
        self.redactor.get_or_init(|| {
            let Some(repository) = &self.repository else { return Redactor::new(&Vault::collect(&self.env, [])) };
            Redactor::new(&match Config::load(repository) {
                Ok(config) => Vault::collect(&self.env, config.secret_names()),
                Err(_) => {
                    // Any variable that a broken config mentions may be one of its secrets.
                    let bytes =
                        crate::input::bytes(&repository.join(crate::config::FILE), 4 * crate::text::Source::MAX_BYTES);
                    let bytes = bytes.unwrap_or_default();
                    let text = encoding_rs::UTF_8.decode(&bytes).0;
                    Vault::collect(&self.env, text.split(|c: char| !c.is_alphanumeric() && c != '_'))
                }
            })
        })
    }

    /// A line on stdout.
    pub fn say(&self, text: &str) {
        self.print((self.inert(&self.redactor().text(text)) + "\n").as_bytes());
    }

    /// A line on stderr.
    pub fn note(&self, text: &str) {
        let _ = writeln!(io::stderr(), "{}", self.inert(&self.redactor().text(text)));
    }

    /// One line of JSON on stdout.
    pub fn json(&self, value: &impl Serialize) {
        self.print((self.json_line(value) + "\n").as_bytes());
    }

    /// What `json` prints, for a caller that prints many lines at once.
    pub fn json_line(&self, value: &impl Serialize) -> String {
        let mut value = serde_json::to_value(value).expect("reports have string keys");
        self.redactor().document(&mut value);
        // JSON escapes control characters itself, and starts no line with `::`.
        value.to_string().replace("##[", "##\\u005b")
    }

    /// A run's output: its very bytes, unless a terminal or Actions would act on them.
    pub fn output(&self, bytes: &[u8]) {
        if !self.in_actions && !io::stdout().is_terminal() {
            return self.print(bytes);
        }
        // What follows on stderr would otherwise go on in the output's last line.
        let end = if bytes.last().is_none_or(|last| *last == b'\n') { "" } else { "\n" };
        self.print((self.inert(&String::from_utf8_lossy(bytes)) + end).as_bytes());
    }

    /// A closed pipe is no fault: the reader has had enough.
    fn print(&self, bytes: &[u8]) {
        let mut stdout = io::stdout();
        match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => _ = self.lost.set(error),
            _ => {}
        }
    }

    /// Fails if stdout did not take all that was printed, as on a full disk.
    pub fn require_written(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), Err).context("cannot write to stdout")
    }

    pub fn error(&self, error: &Error, json: bool) {
        error.findings.iter().for_each(|finding| self.finding(finding));
        if json {
            let reason = crate::record::reason(error);
            self.json(&serde_json::json!({ "status": error.status, "reason": reason, "findings": error.findings }));
        }
    }

    /// A finding on stderr, with the line that it points at.
    pub fn finding(&self, finding: &Finding) {
        let _ = io::stderr().write_all(self.render(finding, self.colour).as_bytes());
    }

    pub fn render(&self, finding: &Finding, colour: bool) -> String {
        let clean = |text: &str| self.inert(&self.redactor().text(text));
        let mut diagnostic = MietteDiagnostic::new(clean(&finding.message)).with_code(&finding.rule);
        diagnostic.help = finding.fix.as_deref().map(clean);
        diagnostic.severity = Some(match finding.severity {
            Severity::High => miette::Severity::Error,
            Severity::Medium => miette::Severity::Warning,
            Severity::Low | Severity::Info => miette::Severity::Advice,
        });
        let report = match finding.span.as_ref().map(|span| (span, span.excerpt.as_deref().map(clean))) {
            Some((span, Some(line))) if line.len() < 400 => {
                let offset = |column: usize| line.char_indices().nth(column).map_or(line.len(), |(offset, _)| offset);
                let (start, end) = (offset(span.column - 1), offset(span.column - 1 + span.length));
                let excerpt = Excerpt { path: clean(&span.path), number: span.line, column: span.column, line };
                Report::new(diagnostic.with_label(LabeledSpan::underline(start..end))).with_source_code(excerpt)
            }
            Some((span, _)) => {
                diagnostic.message =
                    format!("{}:{}:{}: {}", clean(&span.path), span.line, span.column, diagnostic.message);
                Report::new(diagnostic)
            }
            None => Report::new(diagnostic),
        };
        let theme = if colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
        let handler =
            GraphicalReportHandler::new_themed(theme).with_context_lines(0).with_links(false).with_wrap_lines(false);
        let mut text = String::new();
        let _ = handler.render_report(&mut text, report.as_ref());
        text.replacen("\n\n", "\n", 1)
    }

    /// `text` as plain text: no terminal escapes, and in Actions no workflow commands.
    pub fn inert(&self, text: &str) -> String {
        crate::text::inert(text, self.in_actions)
    }
}

/// One line of a file, under its real number.
struct Excerpt {
    path: String,
    number: usize,
    column: usize,
    line: String,
}

impl miette::SourceCode for Excerpt {
    fn read_span<'a>(
        &'a self,
        _: &miette::SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn miette::SpanContents<'a> + 'a>, miette::MietteError> {
        let Self { path, number, column, line } = self;
        let whole = (0..line.len()).into();
        Ok(Box::new(miette::MietteSpanContents::new_named(
            path.clone(),
            line.as_bytes(),
            whole,
            number - 1,
            column - 1,
            1,
        )))
    }
}
