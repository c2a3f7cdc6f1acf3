//! Which provider sees a run, and with which key.

use super::fake::{Api, BOTH, Fake, say};
use crate::support::model::KEY;
use crate::support::{Project, Server};

fn own_server() -> Server {
    Server::start(|_| say("from our own").reply(Api::OpenAi))
}

fn own(server: &Server, more: &str) -> String {
    format!("providers:\n  own: {{ api: openai, url: \"{}/v1\", {more} }}\n", server.url())
}

#[test]
fn the_default_model_is_that_of_the_first_provider_with_a_key() {
    let mut fake = Fake::script(Api::Anthropic, [say("done")]);
    let openai = own_server();
    fake.project.set("OPENAI_API_KEY", "made-up-other-key").set("OPENAI_BASE_URL", openai.url());
    fake.run().exits(0);
    assert_eq!(fake.project.record()["model"], "anthropic/claude-sonnet-5");
    fake.project.set("ANTHROPIC_API_KEY", "");
    fake.run().exits(0);
    assert_eq!(openai.received()[0].json()["model"], "gpt-5.5");
    fake.project.skillgate(&["run", "job", "--model", "anthropic/m"]).exits(3).says("ANTHROPIC_API_KEY");
    fake.project.set("OPENAI_API_KEY", " \n");
    fake.run().exits(3).says("ANTHROPIC_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY");
    assert_eq!((fake.requests().len(), openai.received().len()), (1, 1));
}

#[test]
fn a_provider_that_does_not_accept_the_data_class_gets_no_byte() {
    for api in BOTH {
        let (fake, server) = (Fake::script(api, [say("done")]), own_server());
        let name = api.pick("anthropic", "openai");
        let with = |model: &str| fake.project.skillgate(&["run", "job", "--model", model]);

        fake.project.config(&format!("data-class: confidential\n{}", own(&server, "")));
        fake.run().exits(3).says("does not accept confidential data");
        with("own/m").exits(3).says("does not accept confidential data");
        fake.project.config(&format!("providers: {{ {name}: {{ accepts: [public] }} }}"));
        fake.run().exits(3).says("does not accept private data");
        assert!(server.received().is_empty());

        let skill = "skills: { job: { data-class: confidential, model: own/m } }";
        fake.project.config(&format!("{skill}\n{}", own(&server, "accepts: [confidential]")));
        with(&format!("{name}/m")).exits(3).says("does not accept confidential data");
        fake.run().exits(0).prints("from our own\n");
        assert!(fake.requests().is_empty());

        fake.project
            .config(&format!("data-class: confidential\nproviders: {{ {name}: {{ accepts: [confidential] }} }}"));
        fake.run().exits(0).prints("done\n");
    }
}

#[test]
fn a_provider_of_ones_own_gets_its_own_key_or_none() {
    let (mut project, server) = (Project::new(), own_server());
    project.set("OPENAI_API_KEY", KEY).skill("job", "", "Do the job.");
    let run = |project: &Project, more| project.config(&format!("model: own/a/b:c\n{}", own(&server, more))).run("job");
    run(&project, "key: OPENAI_API_KEY").exits(2).says("for openai only");
    run(&project, "key: OWN_KEY").exits(3).says("OWN_KEY");
    run(&project, "").exits(0);
    project.set("OWN_KEY", "made-up-own-key\n");
    run(&project, "key: OWN_KEY").exits(0);
    let received = server.received();
    let keys: Vec<_> = received.iter().map(|request| request.header("authorization")).collect();
    assert_eq!(keys, [None, Some("Bearer made-up-own-key")]);
    assert_eq!(received[0].json()["model"], "a/b:c");
}

#[test]
fn a_base_url_may_be_typed_in_any_usual_way() {
    for api in BOTH {
        let mut fake = Fake::script(api, [say("done")]);
        let route = api.pick("/v1/messages", "/v1/chat/completions");
        for (typed, prefix, query) in
            [("/", "", ""), ("/v1/", "", ""), (route, "", ""), ("/gate/v1?v=2", "/gate", "?v=2")]
        {
            fake.project
                .set(api.pick("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"), format!("{}{typed}", fake.server.url()));
            fake.run().exits(0);
            assert_eq!(fake.server.received().pop().unwrap().target, format!("{prefix}{route}{query}"));
        }
    }
}

#[test]
fn a_provider_that_cannot_be_used_is_named_with_the_remedy() {
    let mut fake = Fake::script(Api::OpenAi, [say("done")]);
    let with = |config: &str| fake.project.config(config).run("job").exits(2);
    with("model: opnai/m").says("no provider `opnai`").says("anthropic, openai, openrouter");
    with("model: own/m\nproviders: { own: { api: openai } }").says("`url`");
    with(&format!("model: own/m\nproviders: {{ own: {{ url: \"{}\" }} }}", fake.server.url())).says("`api`");
    fake.project.set("OPENAI_BASE_URL", fake.server.address).config("");
    fake.run().exits(2).says("OPENAI_BASE_URL");
    assert!(fake.requests().is_empty());
}
