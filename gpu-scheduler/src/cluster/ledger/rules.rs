//! The DeviceClasses and DeviceTaintRules, and what they make of a node's devices.

use std::{collections::BTreeMap, sync::Arc};

use gpu_types::{
    cluster::{Device, DeviceClass, DeviceKind, DeviceTaintRule, NodeDevices},
    names::{GPU_DRIVER, MIG_CLASS},
};

use super::{selector::Selector, wish::Class};

#[derive(Clone, Default, PartialEq)]
pub struct DeviceRules {
    pub classes: BTreeMap<String, Arc<Class>>,
    taints: BTreeMap<String, (DeviceTaintRule, Vec<Arc<Selector>>)>,
}

fn compile(texts: &[String]) -> Vec<Arc<Selector>> {
    texts.iter().map(|it| Arc::new(Selector::new(it))).collect()
}

impl DeviceRules {
    /// Sets or removes a class, and says whether that has changed it.
    pub fn set_class(&mut self, name: &str, new: Option<&DeviceClass>) -> bool {
        let is_news = self.classes.get(name).map(|it| &it.source) != new;
        if is_news {
            let class = |it: &DeviceClass| Class {
                selectors: compile(&it.selectors),
                source: it.clone(),
            };
            self.classes.remove(name);
            self.classes
                .extend(new.map(|it| (name.into(), Arc::new(class(it)))));
        }
        is_news
    }

    /// The same for a rule.
    pub fn set_taint(&mut self, name: &str, new: Option<&DeviceTaintRule>) -> bool {
        let is_news = self.taints.get(name).map(|it| &it.0) != new;
        if is_news {
            self.taints.remove(name);
            self.taints
                .extend(new.map(|it| (name.into(), (it.clone(), compile(&it.selectors)))));
        }
        is_news
    }

    /// The class whose devices serve an extended resource. Of several, Kubernetes takes the newest.
    pub fn class_for(&self, resource: &str) -> Option<&str> {
        let named = resource.strip_prefix("deviceclass.resource.kubernetes.io/");
        let classes = self.classes.values().map(|it| &it.source).rev();
        let serving = classes.filter(|it| {
            it.extended_resource.as_deref() == Some(resource) || named == Some(&it.name)
        });
        Some(&serving.max_by_key(|it| it.created)?.name)
    }

    /// Taints devices, and keeps from `gpus` and `share` those that NVIDIA's classes do not select.
    pub fn apply(&self, node: &mut NodeDevices) {
        for device in &mut node.devices {
            for (rule, selectors) in self.taints.values() {
                if self.is_named(rule, device) && selectors.iter().all(|it| it.selects(device)) {
                    device.taint(&rule.taint);
                }
            }
            let class = match device.kind {
                DeviceKind::Mig(_) => MIG_CLASS,
                _ => GPU_DRIVER,
            };
            device.usable =
                device.usable && self.classes.get(class).is_none_or(|it| it.selects(device));
        }
    }

    fn is_named(&self, rule: &DeviceTaintRule, device: &Device) -> bool {
        let is = |wanted: &Option<String>, name: &str| wanted.as_ref().is_none_or(|it| it == name);
        is(&rule.driver, device.attributes.driver())
            && is(&rule.pool, device.pool_name())
            && is(&rule.device, &device.name)
            && (rule.class.iter())
                .all(|name| self.classes.get(name).is_some_and(|it| it.selects(device)))
    }
}
