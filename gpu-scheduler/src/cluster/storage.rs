//! What a pod's persistent volumes ask of its node.

use std::collections::BTreeMap;

use gpu_types::cluster::{Access, Claim, CsiNode, NodeSelector, PodVolume, StorageClass, Volume};

use crate::{
    Map, Reason, ReasonKind, Set,
    cluster::ledger::{ClaimKey, Host, Ledger, Mount},
};

#[derive(Default)]
pub struct Storage {
    pub claims: Map<ClaimKey, Claim>,
    pub volumes: Map<String, Volume>,
    pub classes: BTreeMap<String, StorageClass>,
    pub csi_nodes: Map<String, CsiNode>,
}

/// The constraints that one pod's volumes come to.
#[derive(Default)]
pub struct VolumeNeeds {
    pub reach: Vec<NodeSelector>,
    /// The node that a claim is already mounted on, or is being provisioned for.
    pub pinned: Option<String>,
    /// Whether all workers must share a node, because they share a single-node claim.
    pub one_node: bool,
}

impl Storage {
    /// `workers` is how many pods mount these volumes.
    pub fn needs(
        &self,
        volumes: &[PodVolume],
        namespace: &str,
        workers: u32,
        ledger: &Ledger,
    ) -> Result<VolumeNeeds, Reason> {
        let mut needs = VolumeNeeds::default();
        for volume in volumes {
            match volume {
                PodVolume::Claim(name) => {
                    let key = (namespace.into(), name.clone());
                    self.add_claim(&key, workers, ledger, &mut needs)?;
                }
                PodVolume::Ephemeral { volume, class, .. } => {
                    let what = format!("the ephemeral volume {volume}");
                    let class = self.class(class.as_deref()).ok_or_else(|| {
                        unavailable(format!("the storage class of {what} does not exist"))
                    })?;
                    needs.reach.extend(provisioned_reach(class, &what)?);
                }
            }
        }
        Ok(needs)
    }

    fn add_claim(
        &self,
        key: &ClaimKey,
        workers: u32,
        ledger: &Ledger,
        needs: &mut VolumeNeeds,
    ) -> Result<(), Reason> {
        let name = &key.1;
        let wait = |state: &str| unavailable(format!("the claim {name} {state}"));
        let claim = self.claims.get(key).ok_or_else(|| wait("does not exist"))?;
        if claim.deleting {
            return Err(wait("is being deleted"));
        }
        let user = ledger.claim_users.get(key).and_then(|on| on.keys().next());
        let user = user.map(|host| &*ledger.host(*host).name);
        let mut pinned = None;
        let mut access = claim.access;
        if let Some(volume) = &claim.volume {
            let missing = || wait(&format!("is bound to the missing volume {volume}"));
            let volume = self.volumes.get(volume).ok_or_else(missing)?;
            needs.reach.extend_from_slice(&volume.reach);
            // Attaching goes by what the volume allows, which may be more than was claimed.
            if access == Access::OneNode && volume.access == Access::ManyNodes {
                access = Access::ManyNodes;
            }
        } else {
            let class = claim.class.as_ref().and_then(|name| self.classes.get(name));
            let class = class.filter(|class| class.waits_for_consumer);
            let class = class.ok_or_else(|| wait("is not bound yet"))?;
            let what = format!("the claim {name}");
            needs.reach.extend(provisioned_reach(class, &what)?);
            if access != Access::ManyNodes || workers == 1 {
                pinned = claim.selected_node.as_deref();
            }
        }
        match (access, user) {
            (Access::OnePod, _) if workers > 1 => {
                let message = format!(
                    "{workers} workers mount the claim {name}, which is ReadWriteOncePod; \
                     use a ReadWriteMany claim, or an ephemeral volume"
                );
                return Err(Reason::new(ReasonKind::InvalidJob, message));
            }
            (Access::OnePod, Some(node)) => {
                return Err(wait(&format!("is ReadWriteOncePod, and in use on {node}")));
            }
            (Access::OneNode, _) => {
                needs.one_node |= workers > 1;
                pinned = user.or(pinned);
            }
            _ => {}
        }
        match (pinned, &needs.pinned) {
            (Some(here), Some(there)) if here != there => {
                return Err(wait(&format!("is held on {here}, and another on {there}")));
            }
            (Some(node), _) => needs.pinned = Some(node.into()),
            (None, _) => {}
        }
        Ok(())
    }

    /// What a node must match to reach the volume of a claim, if that is bound.
    pub fn reach(&self, claim: &ClaimKey) -> &[NodeSelector] {
        let volume = self.claims.get(claim).and_then(|c| c.volume.as_ref());
        let volume = volume.and_then(|name| self.volumes.get(name));
        volume.map_or(&[], |volume| &volume.reach)
    }

    fn class(&self, name: Option<&str>) -> Option<&StorageClass> {
        match name {
            Some(name) => self.classes.get(name),
            None => self.classes.values().find(|class| class.is_default),
        }
    }

    /// Whether a claim that is not bound will stay so until a node is selected for it.
    pub fn waits_for_node(&self, claim: &Claim) -> bool {
        let class = claim.class.as_ref().and_then(|name| self.classes.get(name));
        claim.selected_node.is_none() && class.is_some_and(|class| class.waits_for_consumer)
    }

    fn driver(&self, mount: &Mount) -> Option<&str> {
        let class = match mount {
            Mount::Own(class) => self.class(class.as_deref()),
            Mount::Claim(key) => {
                let claim = self.claims.get(key)?;
                if let Some(volume) = &claim.volume {
                    return self.volumes.get(volume)?.driver.as_deref();
                }
                self.classes.get(claim.class.as_ref()?)
            }
        };
        class?.provisioner.as_deref()
    }

    /// How many pods with these `mounts` the host's attach limits allow, now or when nothing runs.
    pub fn attach_slots(&self, host: &Host, mounts: &[Mount], now: bool) -> u64 {
        let present = if now { &host.mounts[..] } else { &[] };
        let limits = self.csi_nodes.get(&*host.name).map(|node| &node.limits);
        let slots = limits.into_iter().flatten().map(|(driver, limit)| {
            // Returns how many of the mounts are new claims, and how many a pod's own.
            let mut attached = Set::default();
            let [before, (shared, each)] = [present, mounts].map(|mounts| {
                let mut counts = (0, 0);
                for mount in mounts.iter().filter(|m| self.driver(m) == Some(driver)) {
                    match mount {
                        Mount::Claim(key) => counts.0 += u64::from(attached.insert(key)),
                        Mount::Own(_) => counts.1 += 1,
                    }
                }
                counts
            });
            let free = limit.saturating_sub(before.0 + before.1);
            let left = free.checked_sub(shared);
            left.map_or(0, |left| left.checked_div(each).unwrap_or(u64::MAX))
        });
        slots.min().unwrap_or(u64::MAX)
    }
}

fn provisioned_reach(class: &StorageClass, what: &str) -> Result<Option<NodeSelector>, Reason> {
    if class.provisioner.is_none() && class.waits_for_consumer {
        let message = format!(
            "{what} waits for a scheduler to choose among the volumes of the class {}, \
             which this one does not do; set the claim's volumeName",
            class.name
        );
        return Err(Reason::new(ReasonKind::UnsupportedConstraint, message));
    }
    Ok(class.allowed_nodes.clone())
}

fn unavailable(message: String) -> Reason {
    Reason::new(ReasonKind::VolumeUnavailable, message)
}
