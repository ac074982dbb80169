//! The checks of a job's roles, and of what its framework asks of them.

use super::{first_container, messages, workers};
use crate::invalid::{Invalid, refuse_if};
use crate::job::launch::mpi::LAUNCHER;
use crate::{Framework, GpuJobSpec, Role};

pub(super) fn validate(spec: &GpuJobSpec) -> Result<(), Invalid> {
    if spec.roles.len() > GpuJobSpec::MAX_ROLES {
        let problem = format!("a job has at most {} roles", GpuJobSpec::MAX_ROLES);
        return Err(Invalid::new("spec.roles", problem));
    }
    for (at, Role { name, .. }) in spec.roles.iter().enumerate() {
        let field = format!("spec.roles[{at}].name");
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let is_name = name.len() <= Role::MAX_NAME
            && name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(is_plain)
            && !name.ends_with('-');
        let problem = "write up to 20 of a-z, 0-9 and '-', from a letter to a letter or digit";
        refuse_if(!is_name, &field, problem)?;
        let is_repeated = spec.roles[..at].iter().any(|it| it.name == *name);
        refuse_if(is_repeated, &field, "another role has it: rename one")?;
    }
    for role in spec.resolved_roles() {
        let stated = spec.roles.iter().position(|it| it.name == role.name);
        workers(&role.spec).map_err(|mut invalid| {
            if let Some(at) = stated.filter(|_| !invalid.field.starts_with("spec.template")) {
                let own = format!("spec.roles[{at}]");
                invalid.field = invalid.field.replacen("spec", &own, 1);
            }
            invalid
        })?;
    }
    let max = GpuJobSpec::MAX_WORKERS;
    let problem = format!("a job has at most {max} workers in all its roles");
    refuse_if(spec.total_workers() > max, "spec.roles", &problem)
}

/// Checks which role decides, and which run a command.
pub(super) fn launcher(spec: &GpuJobSpec) -> Result<(), Invalid> {
    let (field, named) = ("spec.completesWith", spec.completes_with.as_deref());
    let (runs_command, launcher) = match spec.framework {
        Some(Framework::Mpi) => (Some(LAUNCHER), "the role launcher"),
        Some(Framework::Ray) => (
            spec.roles.first().map(|it| &*it.name),
            "the head, which is the first worker of the first role",
        ),
        _ => {
            let is_known = |name| spec.roles.iter().any(|it| it.name == name);
            return refuse_if(!named.is_none_or(is_known), field, messages::DECIDING_ROLE);
        }
    };
    let problem = format!("with this framework the job ends with {launcher}: remove it");
    refuse_if(named.is_some() && named != runs_command, field, &problem)?;
    for (at, role) in spec.roles.iter().enumerate() {
        let field = |name| format!("spec.roles[{at}].{name}");
        if Some(&*role.name) != runs_command {
            let problem = format!("with this framework only {launcher} runs a command: remove it");
            refuse_if(role.command.is_some(), &field("command"), &problem)?;
            refuse_if(role.args.is_some(), &field("args"), &problem)?;
        } else if spec.framework == Some(Framework::Mpi) {
            let problem = "an MPI job has one launcher: remove it";
            refuse_if(role.workers > Some(1), &field("workers"), problem)?;
        }
    }
    let commands = [
        spec.roles.first().and_then(|it| it.command.as_ref()),
        spec.command.as_ref(),
        first_container(spec).and_then(|it| it.command.as_ref()),
    ];
    let has_command = commands.into_iter().flatten().any(|it| !it.is_empty());
    refuse_if(
        spec.framework == Some(Framework::Ray) && !has_command,
        "spec.command",
        "a Ray job needs an entry point: set it, as in [python, main.py]",
    )
}
