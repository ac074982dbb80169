//! The kubeconfig that a login came from, which all programs that use the login share.

use std::fs::{File, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use kube_client::config::{AuthProviderConfig, Kubeconfig};
use serde::Deserialize;
use serde_json::json;
use tower::BoxError;

use super::{CLIENT_ID, ID_TOKEN, ISSUER, REFRESH_TOKEN, Settings, provider_of};

/// A `Config` has no field for an [`Origin`], so it travels under this key among the provider's unknown fields.
const KEY: &str = "reconcile-core/origin";

const LOCK_POLL: Duration = Duration::from_millis(50);

#[derive(Deserialize)]
pub(super) struct Origin {
    path: PathBuf,
    user: String,
}

/// Notes in each OIDC login of `file` that it was read from `path`.
pub(crate) fn note_origin(file: &mut Kubeconfig, path: &Path) {
    let path = path::absolute(path).unwrap_or_else(|_| path.into());
    for user in &mut file.auth_infos {
        if let Some(provider) = provider_of(&mut user.auth_info) {
            let origin = json!({"path": path.to_str(), "user": user.name});
            provider.other.insert(KEY.into(), origin);
        }
    }
}

impl Origin {
    pub fn of(provider: &AuthProviderConfig) -> Option<Self> {
        Self::deserialize(provider.other.get(KEY)?).ok()
    }

    /// Keeps other programs of this kind from refreshing, until the result is dropped. It fails for a file that
    /// cannot be written, so that no refresh token is spent whose successor would be lost.
    pub async fn lock(&self) -> Result<File, BoxError> {
        let file = self.open()?;
        // Some network file systems have no locks, and the tokens are stored all the same.
        while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            tokio::time::sleep(LOCK_POLL).await;
        }
        Ok(file)
    }

    /// Takes over the tokens that the file has now.
    pub fn load(&self, settings: &mut Settings) -> Result<(), BoxError> {
        let mut all = self.read(&self.open()?)?;
        copy_tokens(self.find(&mut all, settings)?, settings);
        Ok(())
    }

    pub fn store(&self, settings: &Settings) -> Result<(), BoxError> {
        let mut file = self.open()?;
        let mut all = self.read(&file)?;
        copy_tokens(settings, self.find(&mut all, settings)?);
        let text = serde_saphyr::to_string(&all)?;
        overwrite(&mut file, text.as_bytes()).map_err(|error| self.unwritable(error))
    }

    fn open(&self) -> Result<File, BoxError> {
        // Reading a pipe again, as of `--kubeconfig <(...)`, would wait for ever.
        let file = match self.path.is_file() {
            true => File::options().read(true).write(true).open(&self.path),
            false => Err(io::Error::other("it is not a file")),
        };
        file.map_err(|error| self.unwritable(error))
    }

    fn unwritable(&self, error: io::Error) -> BoxError {
        let path = self.path.display();
        format!(
            "new tokens cannot be stored in {path} ({error}): use a kubeconfig that you can write"
        )
        .into()
    }

    fn read(&self, file: &File) -> Result<Kubeconfig, BoxError> {
        // The parser's error is dropped, since it may quote credentials.
        let path = self.path.display();
        serde_saphyr::from_reader(file).map_err(|_| {
            format!("{path} is not one kubeconfig: check it with `kubectl config view`").into()
        })
    }

    /// The user's settings, unless they are for another provider by now.
    fn find<'a>(
        &self,
        all: &'a mut Kubeconfig,
        own: &Settings,
    ) -> Result<&'a mut Settings, String> {
        let user = all.auth_infos.iter_mut().find(|it| it.name == self.user);
        let stored = user.and_then(|it| Some(&mut provider_of(&mut it.auth_info)?.config));
        let is_same = |it: &Settings| {
            [ISSUER, CLIENT_ID]
                .iter()
                .all(|key| it.get(*key) == own.get(*key))
        };
        let (path, user) = (self.path.display(), &self.user);
        (stored.filter(|it| is_same(it))).ok_or_else(|| {
            format!("the user {user} in {path} has changed: start this program again")
        })
    }
}

/// Writes in place, as kubectl does, which keeps the file's owner, mode and links.
fn overwrite(file: &mut File, text: &[u8]) -> io::Result<()> {
    // The file grows first, so that a full disk leaves it valid.
    let length = file.seek(SeekFrom::End(0))? as usize;
    file.write_all(&vec![b'\n'; text.len().saturating_sub(length)])?;
    file.rewind()?;
    file.write_all(text)?;
    file.set_len(text.len() as u64)
}

fn copy_tokens(from: &Settings, to: &mut Settings) {
    let tokens = [ID_TOKEN, REFRESH_TOKEN].into_iter();
    to.extend(tokens.filter_map(|key| Some((key.into(), from.get(key)?.clone()))));
}
