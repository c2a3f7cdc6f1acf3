//! The broker's side of an effect: sent once, and settled truly.

use super::*;

const PAY: &str = "effects: [{ request: \"POST api.test/pay\", kind: pay }, { request: \"POST hooks.test/services/**\", kind: send }]";

fn outcomes(world: &World) -> Vec<String> {
    world.project.audit("effect").iter().map(|effect| effect["outcome"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_dry_run_tells_each_caller_that_nothing_was_sent() {
    let world = World::ok();
    world.configure("", PAY);
    for curl in ["curl", "secretcurl"] {
        world
            .exec(&format!("{curl} -fsS -d a=1 https://api.test/pay"))
            .exits(0)
            .says("nothing was sent")
            .says("\"sent\":false");
    }
    assert!(world.server.received().is_empty());
    world.script("secretcurl -fsS -H 'x-key: {KEY}' -d a=1 https://api.test/pay").run("s").exits(0).says("ok");
    assert_eq!((world.last().header("x-key"), outcomes(&world)), (Some(KEY), vec!["sent".to_owned()]));
}

#[test]
fn reads_share_a_connection_and_each_effect_gets_a_fresh_one() {
    let world = World::ok();
    world.configure("", "effects: [{ request: \"PUT api.test/note\", kind: update, max-per-run: 2 }]");
    let script = "curl -fsS https://api.test/a https://api.test/b\nfor n in 1 2; do curl -fsS -X PUT -d n=$n https://api.test/note; done";
    world.script(script).run("s").exits(0);
    let peers: Vec<_> = world.server.received().iter().map(|request| request.peer).collect();
    let [read, again, effect, next] = peers[..] else { panic!("{peers:?}") };
    assert_eq!(read, again);
    assert!(effect != read && next != read && next != effect, "{peers:?}");
}

#[test]
fn an_effect_on_a_secret_url_is_listed_by_its_real_path_and_recorded_without_it() {
    let world = World::ok();
    world.configure("", PAY);
    world.script("secretcurl -fsS -d a=1 {HOOK}").run("s").exits(0).never_says("T01");
    assert_eq!(world.last().path(), "/services/T01/h00kpath5ecret");
    world.project.assert_never_stored("/services/T01");
}

#[test]
fn an_effect_that_gets_no_reply_is_unknown_and_never_repeated() {
    let world = World::new(|request| if request.method == "POST" { Reply::hang_up() } else { Reply::ok("") });
    world.configure("", PAY);
    world.script("secretcurl -s https://api.test/ --next -s -d a=1 https://api.test/pay").run("s").exits(4);
    assert_eq!((world.server.received().len(), outcomes(&world)), (2, vec!["unknown".to_owned()]));
}

#[test]
fn an_effect_whose_handshake_fails_is_known_not_to_have_gone() {
    let mut world = World::ok();
    world.configure("", PAY);
    let (stranger, roots) =
        (rcgen::generate_simple_self_signed(["x.test".to_owned()]).unwrap(), world.project.beside("x.pem"));
    std::fs::write(&roots, stranger.cert.pem()).unwrap();
    world.project.set("SSL_CERT_FILE", roots.display());
    world.script("secretcurl -s -d a=1 https://api.test/pay").run("s").exits(1);
    assert_eq!((world.server.received().len(), outcomes(&world)), (0, vec!["failed".to_owned()]));
}

#[test]
fn an_effect_is_settled_after_its_caller_has_gone() {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    let (arrived, gone) = (AtomicBool::new(false), AtomicBool::new(false));
    let world = World::new(move |request| {
        match request.path() {
            "/pay" => {
                arrived.store(true, SeqCst);
                crate::support::wait_until("the caller is gone", || gone.load(SeqCst));
            }
            "/arrived" => crate::support::wait_until("the effect arrives", || arrived.load(SeqCst)),
            _ => gone.store(true, SeqCst),
        }
        Reply::ok("")
    });
    world.configure("", PAY);
    let script = "curl -s -d a=1 https://api.test/pay & curl -s https://api.test/arrived\nkill $!; wait $! || true; curl -s https://api.test/gone";
    world.script(script).run("s").exits(0);
    assert_eq!(outcomes(&world), ["sent"]);
}
