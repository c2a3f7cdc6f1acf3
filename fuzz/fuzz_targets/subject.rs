//! One binary for all subjects, since each would link the whole program. `FUZZ_SUBJECT` names the one to run.

#![no_main]

use std::sync::LazyLock;

static SUBJECT: LazyLock<fn(&[u8])> =
    LazyLock::new(|| skillgate::fuzz::subject(&std::env::var("FUZZ_SUBJECT").unwrap_or_default()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| SUBJECT(input));
