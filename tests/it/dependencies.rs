//! What the binary is built from.

use std::process::Command;

use crate::support::Ended;

#[test]
fn there_is_one_tls_stack_and_one_crypto_provider() {
    // Cargo.lock also lists optional dependencies that nothing turns on.
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--locked", "--edges", "normal", "--prefix", "none", "--format", "{p}"]);
    let tree = Ended::from(tree.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap()).exits(0).stdout;
    let versions = |name: &str| {
        let versions = tree.lines().filter_map(|line| line.strip_prefix(&format!("{name} "))?.split(' ').next());
        versions.collect::<std::collections::BTreeSet<_>>().len()
    };
    for one in ["rustls", "rustls-webpki", "aws-lc-rs", "aws-lc-sys", "hyper", "reqwest"] {
        assert_eq!(versions(one), 1, "{one}");
    }
    let others = "ring openssl-sys boring-sys native-tls aws-lc-fips-sys sha1 sha2 hmac rsa p256 p384 ed25519-dalek";
    others.split(' ').for_each(|other| assert_eq!(versions(other), 0, "{other}"));
}

/// build.rs links this program as it does skillgate.
#[test]
fn the_random_generator_is_seeded_by_the_kernel_and_not_by_slow_cpu_jitter() {
    assert!(aws_lc_rs::try_fips_cpu_jitter_entropy().is_err());
    let [mut one, mut other] = [[0; 32]; 2];
    aws_lc_rs::rand::fill(&mut one).and(aws_lc_rs::rand::fill(&mut other)).unwrap();
    assert_ne!(one, other);
}
