//! The certificate authority of one run. Its key never leaves the runner's memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::error::{Context, Result};
use crate::mutex::locked;

const MAX_LEAVES: usize = 256;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    leaf_key: OnceLock<Result<KeyPair>>,
    leaves: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

impl Authority {
    pub fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "skillgate run authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = KeyPair::generate().and_then(|key| CertifiedIssuer::self_signed(params, key));
        let issuer = issuer.context("cannot make the run's certificate authority")?;
        Ok(Self { issuer, leaf_key: OnceLock::new(), leaves: Mutex::default() })
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// What ends TLS for `host`.
    pub fn server_config(&self, host: &str) -> Result<Arc<ServerConfig>> {
        let mut leaves = locked(&self.leaves);
        if let Some(config) = leaves.get(host) {
            return Ok(config.clone());
        }
        if leaves.len() >= MAX_LEAVES {
            leaves.clear();
        }
        let config = Arc::new(self.issue(host)?);
        leaves.insert(host.to_owned(), config.clone());
        Ok(config)
    }

    fn issue(&self, host: &str) -> Result<ServerConfig> {
        const DOING: &str = "cannot make a certificate";
        let key = self.leaf_key.get_or_init(|| KeyPair::generate().context(DOING)).as_ref().map_err(Clone::clone)?;
        let mut params = CertificateParams::new([host.trim_matches(['[', ']']).to_owned()]).context(DOING)?;
        // Python's strict checks want a subject unlike the authority's, and the authority's key id.
        params.distinguished_name.push(DnType::CommonName, "skillgate broker");
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
        // The default is derived from the key, which all leaves share.
        params.serial_number = Some(fastrand::u64(1..).into());
        let leaf = params.signed_by(key, &self.issuer).context(DOING)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(vec![leaf.into()], key.into()))
            .context(DOING)?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}
