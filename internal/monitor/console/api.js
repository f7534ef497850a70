import { byId } from "./dom.js";

let signingIn;

function signIn() {
  const dialog = byId("sign-in");
  return (signingIn ??= new Promise((resolve) => {
    dialog.oncancel = (event) => event.preventDefault();
    dialog.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem("millrace-token", byId("token").value.trim());
      event.target.reset();
      dialog.close();
    };
    dialog.onclose = () => {
      signingIn = undefined;
      resolve();
    };
    dialog.showModal();
  }));
}

// exact keeps the digits of a number that a float would round, such as a 64-bit key.
const exact = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value;

// get fetches a path relative to the page, so the console works under any prefix.
// With userData, numbers are only fit for JSON.stringify.
export async function get(path, { userData } = {}) {
  const token = sessionStorage.getItem("millrace-token");
  const response = await fetch(path, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(15_000),
  });
  const text = await response.text();
  if (response.status === 401) {
    await signIn();
    return get(path, { userData });
  }
  if (!response.ok) throw new Error(reason(text) ?? `${response.status} ${response.statusText}`);
  return JSON.parse(text, userData ? exact : undefined);
}

function reason(text) {
  try {
    return JSON.parse(text).error;
  } catch {
    return undefined; // A proxy's page, perhaps.
  }
}
