//! The TLS settings of both transports.

use std::sync::{Arc, OnceLock};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, ServerConfig,
    SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ResolvesServerCert,
};
use sha2::{Digest, Sha256};

use crate::{
    base::reason::DisconnectReason,
    transport::{failure, web::url::CertificateHash},
};

/// It is named everywhere, since the process's default may be another or none.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but UDP builds it already")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

pub(super) fn hash_of(certificate: &CertificateDer) -> CertificateHash {
    Sha256::digest(certificate).into()
}

/// `protocol` is the name that TLS agrees on.
pub(super) fn server(
    certificates: Arc<dyn ResolvesServerCert>,
    protocol: &[u8],
) -> Result<ServerConfig, DisconnectReason> {
    let builder =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let mut config =
        builder.map_err(failure)?.with_no_client_auth().with_cert_resolver(certificates);
    config.alpn_protocols = vec![protocol.into()];
    Ok(config)
}

/// Trusts the certificates with these hashes or, if there are none, the system's authorities.
pub(super) fn client(
    hashes: &[CertificateHash],
    protocol: &[u8],
) -> Result<ClientConfig, DisconnectReason> {
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(failure)?;
    let builder = if hashes.is_empty() {
        builder.with_root_certificates(authorities())
    } else {
        let pinned = Pinned { hashes: hashes.into(), provider: provider() };
        builder.dangerous().with_custom_certificate_verifier(Arc::new(pinned))
    };
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![protocol.into()];
    Ok(config)
}

fn authorities() -> Arc<RootCertStore> {
    static STORE: OnceLock<Arc<RootCertStore>> = OnceLock::new();
    let load = || {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Arc::new(store)
    };
    STORE.get_or_init(load).clone()
}

#[derive(Debug)]
struct Pinned {
    hashes: Vec<CertificateHash>,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.hashes.contains(&hash_of(certificate)) {
            Ok(ServerCertVerified::assertion())
        } else {
            Err(CertificateError::UnknownIssuer.into())
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
