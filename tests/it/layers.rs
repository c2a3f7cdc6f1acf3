//! The order of modules that `src/lib.rs` states.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// Each top-level module, and the others that it names.
fn imports(source: &Path, modules: &BTreeMap<String, usize>) -> BTreeMap<String, BTreeSet<String>> {
    let named = Regex::new(r"crate::(\w+|\{[^;]*\})").unwrap();
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for file in ignore::Walk::new(source).flatten().filter(|file| file.path().extension().is_some_and(|it| it == "rs"))
    {
        let top = file.path().strip_prefix(source).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs").to_owned();
        let text = std::fs::read_to_string(file.path()).unwrap();
        let paths = named.captures_iter(&text).flat_map(|found| found.get(1).unwrap().as_str().split(['{', '}', ',']));
        let used = paths.filter_map(|path| path.trim().split("::").next());
        let used: Vec<_> =
            used.filter(|name| modules.contains_key(*name) && *name != module).map(str::to_owned).collect();
        imports.entry(module).or_default().extend(used);
    }
    imports.retain(|module, _| modules.contains_key(module));
    imports
}

#[test]
fn no_module_imports_from_a_later_group_or_in_a_cycle() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = std::fs::read_to_string(source.join("lib.rs")).unwrap();
    let mut groups = BTreeMap::new();
    for (group, lines) in root.split("\n\n").enumerate() {
        let names = lines.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
        groups.extend(names.map(|name| (name.to_owned(), group)));
    }
    let mut left = imports(&source, &groups);
    assert!(left["cli"].contains("run"));
    for (module, used) in &left {
        used.iter().for_each(|other| assert!(groups[other] <= groups[module], "{module} imports {other}"));
    }
    while let Some((free, _)) = left.iter().find(|(_, used)| used.iter().all(|other| !left.contains_key(other))) {
        left.remove(&free.clone());
    }
    assert!(left.is_empty(), "some of these import each other: {:?}", left.keys());
}
