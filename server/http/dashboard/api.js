// Calls to the coordinator. The token is kept in sessionStorage, and never put in a URL.

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (secret) => sessionStorage.setItem("token", secret),
  remove: () => sessionStorage.removeItem("token"),
};

async function sendRequest(url, options) {
  const headers = { Authorization: `Bearer ${token.get()}` };
  const response = await fetch(url, { headers, ...options }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response;
  const { error } = await response.json();
  throw Object.assign(new Error(error.message), { code: error.code });
}

const postJson = (method, request) =>
  sendRequest(`v1/${method}`, { method: "POST", body: JSON.stringify(request) });

export const callMethod = async (method, request = {}) => (await postJson(method, request)).json();

// Returns all messages of a finite stream.
export async function collectStream(method, request) {
  const lines = (await (await postJson(method, request)).text()).split("\n").filter(Boolean);
  const messages = lines.map((line) => JSON.parse(line));
  if (messages.at(-1)?.error) throw new Error(messages.at(-1).error.message);
  return messages;
}

export const fetchResultFile = (file, query) =>
  sendRequest(`result/${file}?${new URLSearchParams(query)}`);

export async function downloadFile(file, query, name) {
  const href = URL.createObjectURL(await (await fetchResultFile(file, query)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
