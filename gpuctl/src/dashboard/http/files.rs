//! The page's files, which are part of the program.

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "icon.svg" "base.css" "views.css"
    "app.js" "api.js" "chart.js" "colours.js" "dom.js" "format.js" "notices.js" "route.js" "store.js" "table.js"
    "map/view.js" "map/canvas.js" "map/cards.js" "map/layout.js" "map/node.js" "map/paint.js" "map/summary.js"
    "queues/view.js" "queues/history.js" "queues/tree.js" "report/view.js" "report/figures.js"
    "workloads/list.js" "workloads/detail.js" "workloads/logs.js" "workloads/why.js"
};

/// The media type and the text of the file at this path.
pub fn find(path: &str) -> Option<(&'static str, &'static str)> {
    let (name, text) = FILES.iter().find(|it| it.0 == path)?;
    let kind = match name.rsplit_once('.')?.1 {
        "svg" => "image/svg+xml",
        "css" => "text/css; charset=utf-8",
        _ => "text/javascript; charset=utf-8",
    };
    Some((kind, text))
}

/// The page, which finds its files under the token.
pub fn page(token: &str) -> String {
    include_str!("../page/index.html").replace("$TOKEN", token)
}

/// What a link with an old token gets. Its script runs by this nonce.
pub fn refusal(nonce: &str) -> String {
    let script = include_str!("../page/renew.js");
    (include_str!("../page/refused.html").replace("$NONCE", nonce)).replace("$SCRIPT", script)
}
