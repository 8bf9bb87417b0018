// The page's state is its address: the filter is the query, and the chosen task is the fragment.

export const isId = (text) => /^[0-9a-f]{32}$/.test(text);
export const chosenTask = () => (isId(location.hash.slice(1)) ? location.hash.slice(1) : undefined);
export const currentFilter = () =>
  Object.fromEntries([...new URLSearchParams(location.search)].filter(([, value]) => value));

/** What a field of the filter's form stands for in the address. */
export const valueOf = ({ name, value }) => (name === 'id' ? value.toLowerCase() : value).trim();

export function queryOf(filter) {
  return `?${new URLSearchParams(Object.entries(filter).filter(([, value]) => value))}`;
}

/** The address of the first page of a filter, or of its page `before`. The chosen task stays open. */
export const addressOf = (filter) => queryOf(filter) + location.hash;
export const addressWith = (changes) => addressOf({ ...currentFilter(), before: '', ...changes });

/** Unlike a link that the browser follows, this neither loads nor scrolls the page. */
export function go(address, { replace = false } = {}) {
  history[replace ? 'replaceState' : 'pushState'](null, '', address);
  dispatchEvent(new PopStateEvent('popstate'));
}

/**
 * Removes the token of a sign-in link from the address, and returns it. It is in the fragment,
 * which a browser puts in no request and no Referer.
 */
export function takeToken() {
  const token = /^#token=([!-~]+)$/.exec(location.hash)?.[1];
  if (token) history.replaceState(null, '', location.pathname + location.search);
  return token;
}
