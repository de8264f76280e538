//! A server's certificate from files.

use std::{
    fmt, fs,
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use super::tls::provider;
use crate::{
    base::{lock::lock, reason::DisconnectReason},
    transport::{failure, web::CertificateFiles},
};

/// A handshake has the files read again if they were last read this long ago.
const RELOAD_INTERVAL: Duration = Duration::from_secs(10);

struct Loaded {
    key: Arc<CertifiedKey>,
    read_at: Instant,
}

/// The certificate that two files hold now.
pub(super) struct FromFiles {
    files: CertificateFiles,
    loaded: Mutex<Loaded>,
}

impl FromFiles {
    pub(super) fn load(files: CertificateFiles) -> Result<Self, DisconnectReason> {
        let key = read(&files).map_err(failure)?;
        Ok(Self { files, loaded: Mutex::new(Loaded { key, read_at: Instant::now() }) })
    }
}

impl ResolvesServerCert for FromFiles {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        let mut loaded = lock(&self.loaded);
        if loaded.read_at.elapsed() >= RELOAD_INTERVAL {
            loaded.read_at = Instant::now();
            match read(&self.files) {
                Ok(key) => loaded.key = key,
                Err(problem) => {
                    log::warn!(target: "netsync", "keeping the old certificate: {problem}")
                }
            }
        }
        Some(loaded.key.clone())
    }
}

impl fmt::Debug for FromFiles {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "FromFiles({})", self.files.chain.display())
    }
}

fn read(files: &CertificateFiles) -> Result<Arc<CertifiedKey>, String> {
    let (chain_name, key_name) = (files.chain.display(), files.key.display());
    let chain = CertificateDer::pem_slice_iter(read_text(&files.chain)?.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| format!("{chain_name} holds no certificate in PEM form"))?;
    let key = PrivateKeyDer::from_pem_slice(read_text(&files.key)?.as_bytes())
        .map_err(|_| format!("{key_name} holds no unencrypted private key in PEM form"))?;
    let key = CertifiedKey::from_der(chain, key, &provider()).map_err(|error| {
        format!("the key in {key_name} can't be used with {chain_name}: {error}")
    })?;
    Ok(Arc::new(key))
}

fn read_text(path: &Path) -> Result<String, String> {
    let text = fs::read_to_string(path)
        .map_err(|error| format!("can't read {} as PEM text: {error}", path.display()))?;
    Ok(text.replace('\u{feff}', ""))
}
