//! `skillgate verify`.

use serde_json::{Value, json};

use super::Invocation;
use crate::error::Result;
use crate::verify::{self, SPECS, Spec};

#[derive(clap::Args)]
pub struct Arguments {
    /// A specification, such as security-scan@1 [default: list them]
    spec: Option<String>,
    /// Its input, as a JSON object
    #[arg(long, value_name = "JSON", default_value = "{}", requires = "spec")]
    input: String,
}

pub fn main(arguments: &Arguments, Invocation { repository, json, console, .. }: &Invocation) -> Result<u8> {
    let Some(spec) = &arguments.spec else {
        if *json {
            let entry = |spec: &Spec| json!({ "spec": spec.id, "about": spec.about, "input": (spec.input_schema)() });
            console.json(&json!({ "specs": SPECS.iter().map(entry).collect::<Value>() }));
        } else {
            SPECS.iter().for_each(|spec| console.say(&format!("{:<16} {}", spec.id, spec.about)));
        }
        return Ok(0);
    };
    let input = serde_json::from_str(&arguments.input).map_err(|error| verify::bad_input(&error.to_string()))?;
    let report = Spec::named(spec.trim())?.run(repository, input);
    if *json {
        console.json(&report);
    } else {
        report.findings.iter().for_each(|finding| console.finding(finding));
        console.say(&format!("{} (verification): {}", report.spec, report.status));
    }
    Ok(report.status.exit_code())
}
