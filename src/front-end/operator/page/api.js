// Requests to the front end.

const TIMEOUT = 10_000;
/** By path, since one proxy may serve the pages of several deployments. */
const TOKEN = `longhaul admin token ${location.pathname}`;

export const hasToken = () => Boolean(sessionStorage.getItem(TOKEN));
export const setToken = (token) => sessionStorage.setItem(TOKEN, token);

/** With a body, it is a POST. Throws an error that has the reply's `status`, if there was a reply. */
export async function ask(path, body) {
  const response = await fetch(`operator/${path}`, {
    ...(body && { method: 'POST', body: JSON.stringify(body) }),
    headers: {
      ...(body && { 'content-type': 'application/json' }),
      ...(hasToken() && { authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` }),
    },
    signal: AbortSignal.timeout(TIMEOUT),
  }).catch(() => {});
  const reply = await response?.json().catch(() => {});
  if (response?.ok && reply) return reply;
  const error = new Error(reply?.error ?? 'The front end does not answer.');
  throw Object.assign(error, { status: response?.status });
}
