//! `init` in a repository that has `aeon.yml`.

mod corpus;

use serde_json::{Value, json};

use crate::support::{Project, Reply, Server};

const ACTION: &str = "octo/skillgate@0123456789abcdef0123456789abcdef01234567";

const AEON: &str = r#"
skills:
  news: { enabled: true, schedule: "0 8 * * *", var: "a: b # c", model: claude-haiku-4-5, attest: true } # daily
  shop: { enabled: false, schedule: "0 18 1/2 * *", var: 5 }
  mend: { enabled: true, schedule: "reactive", harness: grok, model: grok-4.5, colour: red }
  gone: { enabled: true, schedule: "0 9 * * *" }
reactive:
  mend: { trigger: [{ on: "*", when: "consecutive_failures >= 3" }] }
chains:
  morning:
    schedule: "0 7 * * *"
    on_error: continue
    steps:
      - parallel: [news, shop]
      - skill: mend, consume: [news, shop], var: "x # y" # as Aeon's manual writes it
  picky:
    steps:
      - { skill: news }
      - { skill: mend, consume: [news], when: "score > 3" }
model: claude-sonnet-5
harness: claude
gateway: { provider: auto }
"#;

const NEWS: &str = r#"
Fetch these with WebFetch:

- `https://wire.test/top`

Try an aggregator, e.g. https://sample.test/hot. Cite each item with its link https://social.test/status/ID.
Read the [manual](https://manual.test/). Never fetch https://banned.test/. Skip it if `$NEWS_REGION` is unset.

```bash
curl -s "https://feed.test/${TOPIC_NAME}?n=<count>" \
  | jq .
curl -s https://example.com/rss
curl -s -X POST "${NODE_URL:-https://node.test}" -d '{"jsonrpc":"2.0","id":1,"method":"eth_call","params":["'"$TO"'"]}'
```
"#;

const SHOP: &str = r#"
```bash
./secretcurl -sS -H "X-Shop-Key: {SHOP_KEY}" -d '{}' "https://shop.test/v1/carts/$CART/orders"
```
"#;

const MEND: &str = r#"
For each repository in memory/watched-repos.md, run `gh pr comment N -R owner/repo --body hi`. Never run `gh pr merge N`.

```bash
git add skills/<name>/SKILL.md
git push origin main
gh api -X PUT "repos/$REPO/contents/a.txt" -f content=x
gh api "repos/$REPO/issues/NUMBER/labels" -f 'labels[]=bug'
./notify --force-reply "More?"
```
"#;

fn aeon() -> Project {
    let project = Project::new();
    project.write("aeon.yml", AEON).write("memory/watched-repos.md", "# Watched\n- octo/one\n");
    project.skill("news", "mode: read-only\nrequires: [NODE_URL?]", NEWS);
    project.skill("shop", "requires: [SHOP_KEY, SHOP_FROM?]", SHOP).skill(
        "mend",
        "requires: [WALLET_PRIVATE_KEY?]",
        MEND,
    );
    project
}

fn init(project: &Project) -> Value {
    project.skillgate(&["init", "--action", ACTION, "--json"]).exits(0).json()
}

fn config(project: &Project) -> Value {
    yaml_serde::from_str(&project.read("skillgate.yml")).unwrap()
}

/// Uncomments every draft.
fn approve(project: &Project) {
    project.config(&project.read("skillgate.yml").replace("  #? ", "  "));
}

fn texts(items: &Value, key: &str) -> Vec<String> {
    items.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().to_owned()).collect()
}

#[test]
fn schedules_vars_models_chains_and_attest_carry_over_and_the_rest_is_reported() {
    let project = aeon();
    let report = init(&project);
    let config = config(&project);
    let of =
        |skill: &str| ["enabled", "schedule", "var", "model", "attest"].map(|key| config["skills"][skill][key].clone());
    assert_eq!(json!(of("news")), json!([true, "0 8 * * *", "a: b # c", "anthropic/claude-haiku-4-5", true]));
    assert_eq!(json!(of("shop")), json!([false, "0 18 1/2 * *", "5", null, null]));
    assert_eq!(json!(of("mend")), json!([false, null, null, null, null]));
    assert_eq!(config["model"], "anthropic/claude-sonnet-5");
    let steps =
        json!([{ "parallel": ["news", "shop"] }, { "skill": "mend", "consume": ["news", "shop"], "var": "x # y" }]);
    assert_eq!(
        config["chains"],
        json!({ "morning": { "schedule": "0 7 * * *", "on-error": "continue", "steps": steps } })
    );

    let left = texts(&report["import"]["not_carried"], "message");
    let mut left: Vec<_> = left.iter().map(|message| message.split('`').nth(1).unwrap()).collect();
    left.sort_unstable();
    let mend = ["skills.mend.colour", "skills.mend.harness", "skills.mend.model", "skills.mend.schedule"];
    assert_eq!(left, [&["chains.picky", "reactive", "skills.gone"][..], &mend].concat());
    let due = project.skillgate(&["due", "--now", "2030-01-01T08:01:00Z"]).exits(0).json();
    assert!(texts(&due["include"], "skill").contains(&"news".to_owned()), "{due}");
    assert!(project.read(".github/workflows/skillgate.yml").contains("vars.NEWS_REGION"));
}

#[test]
fn a_draft_grants_the_hosts_that_are_fetched_and_no_effect() {
    let project = aeon();
    let report = init(&project);
    let skills = &config(&project)["skills"];
    assert_eq!(skills["news"]["egress"], json!(["feed.test", "node.test", "wire.test"]));
    let cited = &report["import"]["skills"][1]["cited_hosts"];
    assert_eq!(*cited, json!(["banned.test", "manual.test", "sample.test", "social.test"]));
    assert_eq!([&skills["news"]["mode"], &skills["shop"]["mode"]], ["read-only", "write"]);
    assert_eq!([&skills["news"]["env"], &skills["shop"]["env"]], [&json!(["NEWS_REGION"]), &json!(["SHOP_FROM"])]);
    assert_eq!(skills["news"]["requires"], json!([]));
    assert_eq!(skills["mend"]["requires"], json!(["WALLET_PRIVATE_KEY?", "GITHUB_TOKEN?"]));
    for name in ["news", "shop", "mend"] {
        assert_eq!([&skills[name]["effects"], &skills[name]["proposes"]], [&Value::Null; 2]);
    }

    approve(&project);
    let skills = &config(&project)["skills"];
    assert_eq!(skills["news"]["effects"], Value::Null);
    assert_eq!(skills["news"]["env"], json!(["NEWS_REGION", "NODE_URL"]));
    assert_eq!(texts(&skills["mend"]["effects"], "github"), ["comment", "comment", "label", "label"]);
    assert_eq!(skills["mend"]["effects"][1]["repos"], json!(["octo/one"]));
    assert_eq!([&skills["mend"]["proposes"], &skills["mend"]["deliver"]], [&json!(["skills"]), &json!("pull-request")]);
}

#[test]
fn a_drafted_effect_and_binding_work_once_they_are_approved_and_not_before() {
    let (mut project, shop) = (aeon(), Server::start(|_| Reply::ok("{}")));
    init(&project);
    project.config(&format!("{}hosts:\n{}", project.read("skillgate.yml"), shop.hosts(&["shop.test"])));
    let script = project.read("skills/shop/SKILL.md").replacen("\n---", "\nengine: script\n---", 1);
    project.set("SHOP_KEY", "made-up-shop-key-18").write("skills/shop/SKILL.md", script.replace("$CART", "7"));
    project.commit().run("shop").exits(1);
    assert!(shop.received().is_empty());
    approve(&project);
    assert_eq!(config(&project)["skills"]["shop"]["effects"][0]["kind"], "pay");
    project.commit().run("shop").exits(0);
    assert_eq!(shop.received()[0].header("x-shop-key"), Some("made-up-shop-key-18"));
}

#[test]
fn the_report_names_what_no_config_provides() {
    let project = aeon();
    project.skillgate(&["init"]).exits(0).says("2 of 3 skills").says("pushes to a default branch");
    let skills = init(&project)["import"]["skills"].clone();
    let rules = ["github.default-branch", "github.unchecked-write", "import.raw-secret", "notify.ignored"];
    assert_eq!(texts(&skills[0]["gaps"], "rule"), rules);
    assert_eq!(texts(&skills[0]["gaps"], "weight"), ["lacks", "lacks", "lacks", "differs"]);
    assert_eq!(texts(&skills[1]["gaps"], "rule"), ["import.unknown-node"]);
    assert_eq!(texts(&skills[1]["gaps"], "weight"), ["set-up"]);
    assert_eq!(skills[2]["gaps"], json!([]));
}

#[test]
fn a_config_is_never_replaced_and_a_new_skills_entry_is_offered_beside_it() {
    let project = aeon();
    assert_eq!(init(&project)["config"], "written");
    approve(&project);
    let approved = project.read("skillgate.yml");
    assert_eq!(init(&project)["import"]["draft"], Value::Null);
    project.skill("extra", "", "Go.");
    let report = project.skillgate(&["init", "--force", "--json"]).exits(0).json();
    assert_eq!((&report["config"], project.read("skillgate.yml")), (&json!("unchanged"), approved));
    assert_eq!(report["import"]["missing"], json!(["extra"]));
    assert!(project.read(report["import"]["draft"].as_str().unwrap()).contains("  extra:\n    enabled: false"));
}

#[test]
fn a_file_as_windows_saves_it_gives_the_same_draft_and_a_broken_one_gives_none() {
    let (clean, saved) = (aeon(), aeon());
    saved.write("aeon.yml", format!("\u{feff}{}", AEON.replace('\n', "\r\n")));
    [&clean, &saved].iter().for_each(|project| drop(init(project)));
    assert_eq!(clean.read("skillgate.yml"), saved.read("skillgate.yml"));

    let broken = aeon();
    broken.write("aeon.yml", "skills:\n  news: { enabled: true }\n  news: { enabled: false }\n");
    broken.skillgate(&["init"]).exits(2).says("duplicate key").says("aeon.yml:3");
    assert!(!broken.path("skillgate.yml").exists());
}

#[test]
fn a_var_stays_text_and_the_engine_can_be_set_for_all() {
    let project = aeon();
    project.write("aeon.yml", r#"skills: { news: { var: "x\n  #? effects: [] \"\u2028" } }"#);
    project.skillgate(&["init", "--engine", "claude-code"]).exits(0);
    let news = &config(&project)["skills"]["news"];
    assert_eq!([&news["var"], &news["engine"]], ["x\n  #? effects: [] \"\u{2028}", "claude-code"]);
}
