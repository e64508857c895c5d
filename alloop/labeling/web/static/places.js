// Addresses within the page. They are in its hash, so Back, reload and bookmarks work.

export function place(screen, query = {}) {
  const search = String(new URLSearchParams(query));
  return search ? `#${screen}?${search}` : `#${screen}`;
}

export function currentPlace() {
  const [screen, search] = location.hash.slice(1).split("?");
  return { screen, query: Object.fromEntries(new URLSearchParams(search)) };
}

// Going to where one is loads the screen again.
export function go(hash) {
  if (location.hash === hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = hash;
}

export const likePlace = ({ id, key }) => place("find", { like: id, key });

export const bulkPlace = ({ id, key }) => place("bulk", { id, key });
