// Takes a bookmark of an earlier run to the same view in this one, whose page has stored its token.

const stored = localStorage.getItem("token");
if (stored && stored !== new URLSearchParams(location.search).get("token")) {
  location.replace(`/?${new URLSearchParams({ token: stored })}${location.hash}`);
}
