//! What an escape stands for: `%2F`, `\/`, `\u002f`, `&#47;`, and one inside another, such as `%252F`.

pub const INTRODUCERS: [u8; 3] = *b"%\\&";

/// A quote in JSON that is nested three deep takes seven.
const MAX_LINKS: usize = 8;

const ENTITIES: &[(&str, u8)] = &[
    ("amp;", b'&'),
    ("lt;", b'<'),
    ("gt;", b'>'),
    ("quot;", b'"'),
    ("apos;", b'\''),
    ("sol;", b'/'),
    ("bsol;", b'\\'),
    ("plus;", b'+'),
    ("equals;", b'='),
    ("colon;", b':'),
    ("lowbar;", b'_'),
    ("period;", b'.'),
];

/// One way to read the start of an input.
#[derive(Clone, Copy)]
pub struct Reading {
    bytes: [u8; 4],
    count: usize,
    /// How much of the input it takes.
    pub length: usize,
}

impl Reading {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.count]
    }

    fn byte(byte: u8, length: usize) -> Self {
        Self { bytes: [byte, 0, 0, 0], count: 1, length }
    }

    fn character(code: u32, length: usize) -> Result<Self, Unread> {
        let mut bytes = [0; 4];
        let count = char::from_u32(code).ok_or(Unread::NoEscape)?.encode_utf8(&mut bytes).len();
        Ok(Self { bytes, count, length })
    }
}

#[derive(PartialEq)]
enum Unread {
    NoEscape,
    Cut,
}

/// Visits each reading of the escape that `input` starts with. True if more input could give another.
pub fn read(input: &[u8], mut visit: impl FnMut(Reading)) -> bool {
    let mut last = Reading::byte(input[0], 1);
    for _ in 0..MAX_LINKS {
        match tail(last.bytes[0], &input[last.length..]) {
            Ok(next) => last = Reading { length: last.length + next.length, ..next },
            Err(unread) => return unread == Unread::Cut,
        }
        visit(last);
    }
    false
}

/// Whether an escape that begins with these two bytes can stand for a byte that `matters`.
pub fn may_give(introducer: u8, second: u8, matters: impl Fn(u8) -> bool) -> bool {
    tail(introducer, &[second]).map_or_else(|unread| unread == Unread::Cut, |reading| matters(reading.bytes[0]))
}

fn tail(introducer: u8, rest: &[u8]) -> Result<Reading, Unread> {
    match introducer {
        b'%' => Ok(Reading::byte(hex(rest, 0, 2)? as u8, 2)),
        b'\\' => backslash(rest),
        b'&' if at(rest, 0)? == b'#' => numbered_entity(rest),
        b'&' => match ENTITIES.iter().find(|(name, _)| name.bytes().zip(rest).all(|(wanted, &byte)| wanted == byte)) {
            Some((name, _)) if rest.len() < name.len() => Err(Unread::Cut),
            Some(&(name, byte)) => Ok(Reading::byte(byte, name.len())),
            None => Err(Unread::NoEscape),
        },
        _ => Err(Unread::NoEscape),
    }
}

fn backslash(rest: &[u8]) -> Result<Reading, Unread> {
    let byte = match at(rest, 0)? {
        b'u' => return unicode(rest),
        b'x' => return Ok(Reading::byte(hex(rest, 1, 2)? as u8, 3)),
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'f' => 0x0c,
        // As a shell or Markdown would. It also carries the chain through `\\\"` and `%5C%22`.
        byte if byte.is_ascii_punctuation() || byte == b' ' => byte,
        _ => return Err(Unread::NoEscape),
    };
    Ok(Reading::byte(byte, 1))
}

fn unicode(rest: &[u8]) -> Result<Reading, Unread> {
    let high = hex(rest, 1, 4)?;
    if !(0xd800..0xdc00).contains(&high) {
        return Reading::character(high, 5);
    }
    let second = 5 + rest[5..].iter().take(MAX_LINKS).take_while(|&&byte| byte == b'\\').count();
    if at(rest, second)? != b'u' {
        return Err(Unread::NoEscape);
    }
    Reading::character(0x10000 + ((high & 0x3ff) << 10) + (hex(rest, second + 1, 4)? & 0x3ff), second + 5)
}

fn numbered_entity(rest: &[u8]) -> Result<Reading, Unread> {
    let (start, radix) = if at(rest, 1)?.eq_ignore_ascii_case(&b'x') { (2, 16) } else { (1, 10) };
    let mut code = 0;
    for index in start..start + 8 {
        match at(rest, index)? {
            b';' => return Reading::character(code, index + 1),
            byte => code = code * radix + digit(byte, radix)?,
        }
    }
    Err(Unread::NoEscape)
}

fn hex(rest: &[u8], start: usize, count: usize) -> Result<u32, Unread> {
    (start..start + count).try_fold(0, |code, index| Ok(code * 16 + digit(at(rest, index)?, 16)?))
}

fn digit(byte: u8, radix: u32) -> Result<u32, Unread> {
    char::from(byte).to_digit(radix).ok_or(Unread::NoEscape)
}

fn at(rest: &[u8], index: usize) -> Result<u8, Unread> {
    rest.get(index).copied().ok_or(Unread::Cut)
}
