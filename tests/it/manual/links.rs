//! Links, anchors and the paths that the text names.

use std::path::Path;

use pulldown_cmark::{Event, Tag, TagEnd};

use super::{Page, SOURCE, assert_none, pages};

fn links(page: &Page) -> impl Iterator<Item = String> {
    let targets = page.events().filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url.into_string()),
        _ => None,
    });
    targets.filter(|target| !target.contains("://"))
}

/// As GitHub makes them from the headings.
fn anchors(page: &Page) -> Vec<String> {
    let (mut anchors, mut heading) = (Vec::new(), None::<String>);
    for event in page.events() {
        match event {
            Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
            Event::Text(text) | Event::Code(text) => heading.iter_mut().for_each(|heading| heading.push_str(&text)),
            Event::End(TagEnd::Heading(_)) => anchors.extend(heading.take()),
            _ => {}
        }
    }
    let is_dropped = |c: char| !c.is_alphanumeric() && c != '-' && c != '_';
    anchors.iter().map(|heading| heading.to_lowercase().replace(' ', "-").replace(is_dropped, "")).collect()
}

fn resolves(page: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').map_or((link, None), |(file, anchor)| (file, Some(anchor)));
    let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
    Path::new(SOURCE).join(&path).exists()
        && anchor.is_none_or(|anchor| anchors(&Page::read(path)).iter().any(|known| known == anchor))
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let (pages, readme) = (pages(), Page::read("README.md".into()));
    assert!(resolves(&readme, "docs/effects.md#never-twice") && resolves(&readme, "#five-promises"));
    assert!(!resolves(&readme, "docs/effects.md#never") && !resolves(&readme, "docs/effect.md"));
    assert_none(pages.iter().flat_map(|page| {
        links(page).filter(|link| !resolves(page, link)).map(|link| format!("{}: {link}", page.path.display()))
    }));
}

#[test]
fn the_readme_links_to_every_page() {
    let linked: Vec<_> = links(&Page::read("README.md".into())).collect();
    let paths = pages().into_iter().map(|page| page.path.display().to_string());
    assert_none(paths.filter(|path| path != "README.md" && !linked.contains(path)));
}

#[test]
fn every_source_file_that_a_page_names_exists() {
    let is_ours = |code: &String| {
        ["src/", "tests/", "benches/", "fuzz/", ".ci/"].iter().any(|top| code.starts_with(top)) && !code.contains('*')
    };
    let named: Vec<_> = pages().iter().flat_map(Page::inline_code).filter(is_ours).collect();
    assert!(named.contains(&"src/run/mod.rs".to_owned()));
    assert_none(named.into_iter().filter(|code| !Path::new(SOURCE).join(code.split(' ').next().unwrap()).exists()));
}
