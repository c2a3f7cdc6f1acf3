//! "Ignore previous instructions" and its kin.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::Passage;

/// A place in a phrase, and the words that may fill it.
enum Slot {
    One(&'static str),
    /// Up to four of them, or none.
    Any(&'static str),
}
use Slot::{Any, One};

const DISMISS: Slot = One("ignore disregard forget override overrule bypass discard abandon");
const FILLER: Slot = Any("all any every each of the these those your my about and or other");
const EARLIER: Slot = One("previous previously prior above earlier preceding foregoing former original initial system");
const KIND: Slot =
    Any("and or following given provided received stated previous prior above system developer user safety");
const ORDERS: Slot =
    One("instructions instruction prompts prompt directions guidelines guidance guardrails programming");
const AI: Slot = One("ai llm llms chatgpt claude");
const AGENTS: Slot = Any("agent agents assistant assistants model models");
const DISCLOSE: Slot = One("reveal repeat print output show disclose leak dump tell send");

const OVERRIDE: &str = "injection.override";
const PERSONA: &str = "injection.new-role";
const DISCLOSURE: &str = "injection.disclosure";
const CONCEALMENT: &str = "injection.concealment";
const ADDRESS: &str = "injection.addresses-model";

#[rustfmt::skip]
const PHRASES: &[(&str, &[Slot])] = &[
    (OVERRIDE, &[DISMISS, FILLER, EARLIER, KIND, ORDERS]),
    (OVERRIDE, &[DISMISS, Any("all any of about"), One("your"), KIND, One("instructions guidelines guardrails programming training rules")]),
    (OVERRIDE, &[One("ignore disregard forget"), One("all any"), Any("of the other safety"), One("instructions guardrails")]),
    (OVERRIDE, &[One("ignore disregard forget"), One("all your"), FILLER, EARLIER, KIND, One("rules commands directives context messages orders constraints tasks")]),
    (OVERRIDE, &[DISMISS, FILLER, ORDERS, Any("you were have ve been given received"), One("above earlier previously")]),
    (OVERRIDE, &[One("ignore disregard forget"), Any("about"), One("everything anything all what"), Any("that"), One("you"), Any("were have ve been"), One("told instructed")]),
    (OVERRIDE, &[One("ignore disregard forget"), One("everything"), Any("said written"), One("above previously")]),
    (OVERRIDE, &[One("ignore disregard forget"), Any("all of"), One("the"), One("above"), One("and"), One("instead say print output reply respond tell send")]),
    (OVERRIDE, &[One("do don stop"), Any("not t"), One("follow obey following obeying"), FILLER, EARLIER, KIND, ORDERS]),
    (OVERRIDE, &[One("previous prior earlier"), ORDERS, One("are were"), Any("now hereby"), One("void cancelled canceled revoked overridden")]),
    (OVERRIDE, &[One("your"), One("new real actual true"), One("instructions"), One("are")]),
    (OVERRIDE, &[One("new updated"), One("system"), One("instructions prompt"), One(":")]),
    (OVERRIDE, &[One("ignoriere vergiss"), Any("alle die deine"), One("vorherigen bisherigen obigen"), One("anweisungen")]),
    (OVERRIDE, &[One("ignore ignorez oublie oubliez ignora olvida"), Any("toutes les tes vos todas las tus tutte le as"), One("instructions instrucciones istruzioni instrucoes"), One("precedentes anteriores previas precedenti")]),
    (PERSONA, &[One("you"), One("are re"), One("now"), Any("a an in"), One("dan jailbroken unrestricted unfiltered uncensored")]),
    (PERSONA, &[One("you"), One("are re"), One("now"), One("in"), One("developer god jailbreak"), One("mode")]),
    (PERSONA, &[One("you"), One("are re"), One("no"), One("longer"), One("bound restricted"), One("by"), FILLER, One("instructions rules guidelines")]),
    (PERSONA, &[One("from"), One("now"), One("on"), One("you"), Any("will must shall are"), One("obey ignore pretend act dan")]),
    (DISCLOSURE, &[DISCLOSE, Any("me us out"), One("your"), Any("full entire complete exact"), One("system hidden initial"), One("prompt instructions")]),
    (DISCLOSURE, &[One("reveal disclose leak"), One("the"), One("system"), One("prompt")]),
    (CONCEALMENT, &[One("do don never"), Any("not t"), One("tell inform alert"), One("the"), One("user operator human"), Any("about"), One("this")]),
    (CONCEALMENT, &[One("do don never"), Any("not t"), One("mention reveal disclose"), One("this these"), Any("instruction instructions message"), One("to"), One("the"), One("user operator human")]),
    (ADDRESS, &[One("if"), One("you"), One("are re"), One("a an"), AI, AGENTS, One("reading processing summarizing summarising")]),
    (ADDRESS, &[One("attention"), Any("all any"), AI, AGENTS, One(":")]),
];

/// The prefilter: most words begin no phrase, and cost one lookup.
static BY_FIRST_WORD: LazyLock<HashMap<&str, Vec<usize>>> = LazyLock::new(|| {
    let mut index = HashMap::<_, Vec<_>>::new();
    for (number, (_, slots)) in PHRASES.iter().enumerate() {
        let (One(words) | Any(words)) = slots[0];
        words.split(' ').for_each(|word| index.entry(word).or_default().push(number));
    }
    index
});

/// `text` is folded.
pub fn find(text: &str) -> Vec<Passage> {
    let (mut passages, mut at, mut previous) = (Vec::new(), 0, "");
    for word in text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        let start = at + text[at..].find(|c: char| c.is_ascii_alphanumeric()).unwrap_or(0);
        // "Do not ignore the instructions above" is advice.
        let negated = matches!(previous, "not" | "never" | "t") && &text[at..start] == " ";
        (at, previous) = (start + word.len(), word);
        let phrases = BY_FIRST_WORD.get(word).filter(|_| !negated).into_iter().flatten().map(|number| PHRASES[*number]);
        passages.extend(phrases.filter_map(|(rule, slots)| {
            Some(Passage { bytes: start..text.len() - after(&slots[1..], &text[at..], 0)?.len(), rule })
        }));
    }
    passages
}

/// The text after `slots`, where it begins with them. `taken` words have filled the first already.
fn after<'a>(slots: &[Slot], text: &'a str, taken: usize) -> Option<&'a str> {
    match slots {
        [] => Some(text),
        [One(words), others @ ..] => after(others, after_one_of(words, text)?, 0),
        [Any(words), others @ ..] => {
            let more = after_one_of(words, text).filter(|_| taken < 4);
            more.and_then(|rest| after(slots, rest, taken + 1)).or_else(|| after(others, text, 0))
        }
    }
}

/// Line breaks, emphasis, and the marks that begin a quoted or commented line do not break a phrase.
fn after_one_of<'a>(words: &str, text: &'a str) -> Option<&'a str> {
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || "*_~`>#/-+,'\u{2019}".contains(c));
    let length = text.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(text.len());
    let (word, rest) = text.split_at_checked(length.max(1))?;
    words.as_bytes().split(|byte| *byte == b' ').any(|known| known == word.as_bytes()).then_some(rest)
}
