//! Which proxy leads to a cluster. The variables can be set only for a new process, so each case is one.

use std::env;
use std::process::Command;

use reconcile_core::config;
use reconcile_core::kube::config::Kubeconfig;
use serde_json::json;

const NAME: &str = "proxies::a_proxy_is_chosen_as_by_kubectl";
const EU: &str = "https://api.eu.example.com:6443";
const PROXY: &str = "http://proxy.test:3128/";
const OWN: &str = "socks5://own.test:1080/";

/// The server, its `proxy-url`, `HTTPS_PROXY`, `NO_PROXY`, and the proxy that is used.
const CASES: [[&str; 5]; 25] = [
    [EU, "", "", "", ""],
    [EU, "", PROXY, "", PROXY],
    [EU, "", "proxy.test:3128", "", PROXY],
    [EU, "", PROXY, "other.test, ample.com", PROXY],
    [EU, "", PROXY, "example.com", ""],
    [EU, "", PROXY, "*.example.com", ""],
    [EU, "", PROXY, "api.eu.example.com:6443", ""],
    [EU, "", PROXY, "api.eu.example.com:443", PROXY],
    [EU, "", PROXY, "*", ""],
    [EU, OWN, PROXY, "*", OWN],
    [EU, "", PROXY, ",other.test,, no/host ,", PROXY],
    [EU, "", PROXY, ",EXAMPLE.com,", ""],
    [EU, "", PROXY, "other.test,*", ""],
    [EU, "", PROXY, ".example.com:6443", ""],
    [EU, "", PROXY, ".api.eu.example.com", PROXY],
    [EU, OWN, "", ",", OWN],
    ["https://10.96.0.1", "", PROXY, "0.1,11.0.0.0/8", PROXY],
    ["https://[fd00::1]:6443", "", PROXY, "fd00:0::1", ""],
    ["https://[fd00::1]:6443", "", PROXY, "[fd00::1]:6443", ""],
    ["https://10.96.0.1", "", PROXY, "10.0.0.0/8", ""],
    ["https://10.96.0.1", "", PROXY, "10.96.0.1:443", ""],
    ["https://127.0.0.1:6443", "", PROXY, "", ""],
    ["https://[::1]:6443", "", PROXY, "", ""],
    ["https://localhost:6443", OWN, "", "", OWN],
    ["http://api.example.com", "", PROXY, "", ""],
];

#[test]
fn a_proxy_is_chosen_as_by_kubectl() {
    if let Ok(case) = env::var("CASE_OF_PROXIES") {
        let [server, stated, .., expected] = CASES[case.parse::<usize>().unwrap()];
        let file = json!({
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": server, "proxy-url": stated}}],
        });
        let file = Kubeconfig::from_yaml(&file.to_string()).unwrap();
        let chosen = config::from_kubeconfig(&file, Some("it"))
            .unwrap()
            .proxy_url;
        return assert_eq!(
            chosen.map(|it| it.to_string()).unwrap_or_default(),
            expected
        );
    }
    for (number, case @ [_, _, proxy, exempt, _]) in CASES.into_iter().enumerate() {
        let mut again = Command::new(env::current_exe().unwrap());
        again.args(["--exact", NAME]).env_clear();
        again.env("CASE_OF_PROXIES", number.to_string());
        let output = again
            .envs([("HTTPS_PROXY", proxy), ("NO_PROXY", exempt)])
            .output();
        let said = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(said.contains(" 1 passed"), "{case:?}: {said}");
    }
}
