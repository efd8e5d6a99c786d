// Calls the daemon's API, and asks for its token if it has one.

import {byId} from "./dom.js";

export async function call(path, method = "GET") {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/${path}`, {method, headers: token ? {Authorization: `Bearer ${token}`} : {}});
  byId("login").hidden = response.status !== 401;
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

byId("login").onsubmit = event => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  location.reload();
};

// poll runs refresh now, and again a while after each run, while the page is in view.
export async function poll(milliseconds, refresh, failed = () => {}) {
  await refresh().catch(failed);
  setTimeout(() => requestAnimationFrame(() => poll(milliseconds, refresh, failed)), milliseconds);
}
