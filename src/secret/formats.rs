//! Tokens that can be told by their shape, whoever holds them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    /// For a message, such as "GitHub token".
    pub kind: &'static str,
    pub range: Range<usize>,
}

/// The kind, a text that every such token holds (or one of several), and its shape. The shape's group is the random part.
const FORMATS: &[(&str, &str, &str)] = &[
    ("GitHub token", "ghp_|gho_|ghu_|ghs_|ghr_", r"gh[pousr]_([A-Za-z0-9]{36,255})\b"),
    ("GitHub token", "github_pat_", r"github_pat_([A-Za-z0-9]{22}_[A-Za-z0-9]{59})\b"),
    // An installation's, and so a workflow's: the app's id and a JWT.
    ("GitHub token", "ghs_", r"ghs_\d{1,12}_eyJ[\w-]{10,}\.[\w-]{10,}\.([\w-]{40,})"),
    ("GitLab token", "glpat-", r"glpat-([\w-]{20,300})"),
    ("Anthropic key", "sk-ant-", r"sk-ant-[a-z]{3,5}\d\d-([\w-]{80,200})"),
    ("OpenAI key", "T3BlbkFJ", r"sk-([\w-]{20,200}T3BlbkFJ[\w-]{20,200})"),
    ("OpenRouter key", "sk-or-v1-", r"sk-or-v1-([0-9a-f]{64})\b"),
    ("xAI key", "xai-", r"xai-([A-Za-z0-9]{80})\b"),
    ("Groq key", "gsk_", r"gsk_([A-Za-z0-9]{52})\b"),
    ("Hugging Face token", "hf_", r"hf_([A-Za-z0-9]{34})\b"),
    ("Replicate token", "r8_", r"r8_([A-Za-z0-9]{37})\b"),
    // Not ASIA…: a temporary key's id is part of every presigned link.
    ("AWS access key", "AKIA", r"AKIA([A-Z2-7]{16})\b"),
    ("Google API key", "AIza", r"AIza([\w-]{35})"),
    ("Google OAuth secret", "GOCSPX-", r"GOCSPX-([\w-]{28})"),
    ("Slack token", "xox", r"xox[abeprs]-(?:\d{1,14}-){1,4}([A-Za-z0-9]{24,200})\b"),
    ("Slack token", "xapp-", r"xapp-\d-[A-Z0-9]{9,12}-\d{10,14}-([0-9a-f]{64})\b"),
    ("Stripe key", "k_live_", r"[sr]k_live_([A-Za-z0-9]{24,200})\b"),
    ("SendGrid key", "SG.", r"SG\.([\w-]{22}\.[\w-]{43})"),
    ("npm token", "npm_", r"npm_([A-Za-z0-9]{36})\b"),
    ("PyPI token", "pypi-AgEIcHlwaS5vcmc", r"pypi-AgEIcHlwaS5vcmc([\w-]{50,})"),
    ("Telegram bot token", ":AA", r"(?:bot)?\d{8,12}:AA([\w-]{33})"),
    (
        "Slack webhook",
        "hooks.slack.com/",
        r"(?:https://)?hooks\.slack\.com/(?:services|workflows|triggers)/(?:[A-Z0-9]{8,20}/){2,3}([A-Za-z0-9]{24,})",
    ),
    (
        "Discord webhook",
        "/webhooks/",
        r"(?:https://)?discord(?:app)?\.com/api/(?:v\d+/)?webhooks/\d{17,20}/([\w-]{60,})",
    ),
    ("age key", "AGE-SECRET-KEY-1", r"AGE-SECRET-KEY-1([A-Z0-9]{58})\b"),
    (
        "private key",
        "PRIVATE KEY",
        concat!(
            r"-----BEGIN [A-Z ]{0,12}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn])*(?:[\w-]+: [^\n\\]*(?:\s|\\[rn])+)*",
            r"([A-Za-z0-9+/]{40}(?:[A-Za-z0-9+/=\s]|\\[rn/])*)(?:-----END [A-Z ]+-----)?",
        ),
    ),
];

/// A shape is compiled when a text first holds its mark.
static COMPILED: [OnceLock<Regex>; FORMATS.len()] = [const { OnceLock::new() }; FORMATS.len()];

/// The tokens in `bytes`, in order, less those that documentation makes up.
pub fn find(bytes: &[u8]) -> Vec<Token> {
    let mut tokens = Vec::new();
    for (&(kind, mark, shape), compiled) in FORMATS.iter().zip(&COMPILED) {
        if mark.split('|').all(|mark| memchr::memmem::find(bytes, mark.as_bytes()).is_none()) {
            continue;
        }
        let shape = compiled.get_or_init(|| RegexBuilder::new(shape).unicode(false).build().expect("it is tested"));
        let real = shape.captures_iter(bytes).filter(|found| looks_random(&found[1]));
        let ranges = real.map(|found| found.get_match().range());
        let apart = ranges.filter(|range| bytes[range.start] == b'-' || ends_a_word(&bytes[..range.start]));
        tokens.extend(apart.map(|range| Token { kind, range }));
    }
    tokens.sort_by_key(|token| token.range.start);
    tokens
}

/// Any prefix turns up inside a long run of base64. `\n` and `%3D` end in a letter, yet belong to no word.
fn ends_a_word(before: &[u8]) -> bool {
    matches!(before, [.., b'\\', _] | [.., b'%', _, _]) || !before.last().is_some_and(u8::is_ascii_alphanumeric)
}

fn looks_random(part: &[u8]) -> bool {
    const FILLERS: &[&str] =
        &["example", "xxxxxx", "00000000", "1234567", "abcdefg", "redacted", "placeholder", "yourtoken", "yourkey"];
    // A key block is long enough to hold any of these by chance, so only the start is judged.
    let start = &part[..part.len().min(100)];
    let letters: String = start.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(|&b| char::from(b)).collect();
    let letters = letters.to_lowercase();
    letters.bytes().collect::<BTreeSet<_>>().len() >= 7 && !FILLERS.iter().any(|filler| letters.contains(filler))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Made here, so that no text in the repository looks like a token.
    fn samples() -> Vec<String> {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut of = |alphabet: &str, count| -> String {
            (0..count).map(|_| char::from(alphabet.as_bytes()[rng.usize(..alphabet.len())])).collect()
        };
        let (any, hex, upper) = (
            "ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz0123456789",
            "0123456789abcdef",
            "ABCDEFGHJKLMNPQRSTUVWYZ234567",
        );
        vec![
            format!("ghp_{}", of(any, 36)),
            format!("github_pat_{}_{}", of(any, 22), of(any, 59)),
            format!("ghs_15368_eyJ{}.{}.{}-_{}", of(any, 33), of(any, 380), of(any, 40), of(any, 44)),
            format!("glpat-{}", of(any, 20)),
            format!("sk-ant-api03-{}AA", of(any, 93)),
            format!("sk-proj-{}T3BlbkFJ{}", of(any, 74), of(any, 74)),
            format!("sk-or-v1-{}", of(hex, 64)),
            format!("xai-{}", of(any, 80)),
            format!("gsk_{}", of(any, 52)),
            format!("hf_{}", of(any, 34)),
            format!("r8_{}", of(any, 37)),
            format!("AKIA{}", of(upper, 16)),
            format!("AIza{}", of(any, 35)),
            format!("GOCSPX-{}", of(any, 28)),
            format!("xoxb-2718281828-3141592653-{}", of(any, 24)),
            format!("xapp-1-{}-2718281828459-{}", of(upper, 11), of(hex, 64)),
            format!("sk_live_{}", of(any, 99)),
            format!("SG.{}.{}", of(any, 22), of(any, 43)),
            format!("npm_{}", of(any, 36)),
            format!("pypi-AgEIcHlwaS5vcmc{}", of(any, 120)),
            format!("2718281828:AA{}", of(any, 33)),
            format!("https://hooks.slack.com/services/T{}/B{}/{}", of(upper, 10), of(upper, 10), of(any, 24)),
            format!("https://discord.com/api/webhooks/271828182845904523/{}", of(any, 68)),
            format!("AGE-SECRET-KEY-1{}", of(upper, 58)),
            format!("-----BEGIN {0}-----\n{1}\n{2}==\n-----END {0}-----", "EC PRIVATE KEY", of(any, 64), of(any, 30)),
        ]
    }

    #[test]
    fn each_format_is_found_whole_in_text_and_in_json() {
        assert_eq!(samples().len(), FORMATS.len());
        for (sample, &(kind, ..)) in samples().iter().zip(FORMATS) {
            assert_eq!(find(format!("KEY={sample}\n").as_bytes()), [Token { kind, range: 4..4 + sample.len() }]);
            let json = serde_json::to_string(&format!("\n{sample}")).unwrap();
            assert_eq!(find(json.as_bytes()), [Token { kind, range: 3..json.len() - 1 }]);
        }
    }

    #[test]
    fn a_discord_webhook_may_name_the_apis_version() {
        let versioned = samples()[22].replace("/api/", "/api/v10/");
        assert_eq!(find(versioned.as_bytes()), [Token { kind: "Discord webhook", range: 0..versioned.len() }]);
    }

    #[test]
    fn what_documentation_makes_up_stays_quiet() {
        for text in [
            format!("ghp_{}", "x".repeat(36)),
            format!("ghp_{}", &"1234567890abcdefghij".repeat(2)[..36]),
            format!("AKIA{}", "IOSFODNN7EXAMPLE"),
            format!("https://hooks.slack.com/services/T00000000/B00000000/{}", "X".repeat(24)),
            format!("-----BEGIN {0}-----\n...\n-----END {0}-----", "PRIVATE KEY"),
            format!("c29tZSBpbWFnZQ{}", samples()[12]),
            "sk-ant-api03-... and npm_config_registry".to_owned(),
        ] {
            assert_eq!(find(text.as_bytes()), [], "{text}");
        }
    }
}
