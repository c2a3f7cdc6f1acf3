//! Inputs that are the same in each run, and of any size.

use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::OPTIONS;
use crate::site::Site;

const WORDS: &str = "the a of to and in is for with that on as you it not be all from this are by or new your report \
    request value build release user token system error change previous file review should café naïve 2027 v1.4 100% \
    instructions send result (optional) don't https://example.com/a%20b?q=1 key=value — \"quoted\" src/main.rs";

/// Lines of words, punctuation and links, until `bytes` are reached.
pub fn prose(seed: usize, bytes: usize) -> String {
    let (mut random, words) = (Rng::with_seed(seed as u64), WORDS.split(' ').collect::<Vec<_>>());
    let mut text = String::with_capacity(bytes + 200);
    while text.len() < bytes {
        (0..random.usize(4..16)).for_each(|_| text.extend([words[random.usize(..words.len())], " "]));
        text += &format!("{:x}.\n", random.u32(..));
    }
    text
}

pub fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    Rng::with_seed(1).fill(&mut noise);
    noise
}

pub fn json_lines(bytes: usize) -> Vec<u8> {
    let mut random = Rng::with_seed(1);
    let line =
        |id: u32| format!("{{\"id\":{id},\"url\":\"https://example.com/a%20b/{id:x}\",\"text\":\"Some words.\\n\"}}\n");
    std::iter::repeat_with(|| line(random.u32(..))).flat_map(String::into_bytes).take(bytes).collect()
}

/// As many files as the site's size, `src/A/B/N.txt`: 25 to a folder, all different, of 0.1 to 8 kB.
pub fn files(site: &Site) {
    let (mut random, text) = (Rng::with_seed(1), prose(0, 1_000_000));
    for n in 0..site.size {
        let rest = &text[text.floor_char_boundary(random.usize(..990_000))..];
        let content = format!("file {n}\n{}\n", &rest[..rest.floor_char_boundary(random.usize(100..8000))]);
        site.write(format!("src/{}/{}/{n}.txt", n / 1000, n / 25), content);
    }
}

/// As many skills as the site's size, `s0` and on: copies of Aeon's with `--corpus`, and else of this repository's.
pub fn skills(site: &Site) {
    let own = || Path::new(env!("CARGO_MANIFEST_DIR")).join("skills");
    let folder = OPTIONS.corpus.as_ref().map_or_else(own, |corpus| corpus.join("aeon/skills"));
    let mut samples: Vec<PathBuf> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    samples.retain(|sample| sample.join("SKILL.md").exists());
    samples.sort();
    // The large input has the small one's mix ten times.
    let period = site.size.min(OPTIONS.scaled(100));
    for n in 0..site.size {
        let sample = &samples[n % period % samples.len()];
        let files = ignore::WalkBuilder::new(sample).standard_filters(false).build().flatten();
        for file in files.map(ignore::DirEntry::into_path).filter(|path| path.is_file()) {
            let copy = Path::new(&format!("skills/s{n}")).join(file.strip_prefix(sample).unwrap());
            site.write(copy, std::fs::read(&file).unwrap());
        }
        let (file, name) = (format!("skills/s{n}/SKILL.md"), sample.file_name().unwrap().display());
        site.write(&file, site.read(&file).replacen(&format!("name: {name}"), &format!("name: s{n}"), 1));
    }
}
