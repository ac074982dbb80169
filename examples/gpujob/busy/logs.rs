//! Made-up logs, which the simulated kubelets do not have.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::client::Body;
use kube::{Api, Client, ResourceExt};

/// A client that answers requests for logs itself, and passes all others on.
pub fn added_to(client: Client) -> Client {
    let answer = move |request: http::Request<Body>| {
        let client = client.clone();
        async move {
            let path = request.uri().path().to_owned();
            let [
                "",
                "api",
                "v1",
                "namespaces",
                namespace,
                "pods",
                name,
                "log",
            ] = Vec::from_iter(path.split('/'))[..]
            else {
                return client.send(request).await;
            };
            let pod = Api::<Pod>::namespaced(client, namespace).get(name).await?;
            Ok(http::Response::new(Body::from(log(&pod).into_bytes())))
        }
    };
    Client::new(tower::service_fn(answer), "default")
}

/// A line for every two seconds that the pod has run.
fn log(pod: &Pod) -> String {
    let containers = pod
        .status
        .iter()
        .flat_map(|it| &it.container_statuses)
        .flatten();
    let exit = containers
        .flat_map(|it| &it.state)
        .find_map(|it| it.terminated.as_ref());
    let end = exit
        .and_then(|it| it.finished_at.as_ref())
        .map_or(Timestamp::now(), |it| it.0);
    let seconds = pod
        .creation_timestamp()
        .map_or(0, |it| end.duration_since(it.0).as_secs());
    let steps = (1..=seconds / 2).map(|step| {
        let loss = 1.4 + 9.0 / (step as f64 + 3.0).sqrt() + (step as f64 * 2.3).sin() / 40.0;
        format!(
            "step {:>5}  loss {loss:.4}  tokens/s {}\n",
            step * 50,
            41_000 + step * 7919 % 900
        )
    });
    let crash = exit
        .filter(|it| it.exit_code == 1)
        .map(|_| "RuntimeError: the loss is not finite\n".to_owned());
    steps.chain(crash).collect()
}
