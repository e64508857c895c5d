// The link's token, the tab's id, and what the browser keeps for them.

export const token = new URLSearchParams(location.search).get("token");

export function randomId() {
  return [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join("");
}

// JSON values by name, apart from those of other links. Memory stands in where the browser refuses to store.
export class Shelf {
  #area;
  #prefix;
  #memory = new Map();

  constructor(area, purpose) {
    this.#area = area;
    // Only the token's start is stored, since whatever is served at this address later can read it.
    this.#prefix = `alloop ${purpose} ${token.slice(0, 8)} `;
  }

  get isDurable() {
    return this.#memory.size === 0;
  }

  owns(key) {
    return key?.startsWith(this.#prefix);
  }

  read(name) {
    return this.#memory.get(name) ?? this.#attempt((area) => JSON.parse(area.getItem(this.#prefix + name)));
  }

  values() {
    const keys = this.#attempt(Object.keys) ?? [];
    const stored = keys.filter((key) => this.owns(key)).map((key) => key.slice(this.#prefix.length));
    const names = new Set([...stored, ...this.#memory.keys()]);
    return [...names].map((name) => this.read(name)).filter(Boolean);
  }

  write(name, value) {
    this.#memory.set(name, value);
    this.#attempt((area) => {
      area.setItem(this.#prefix + name, JSON.stringify(value));
      this.#memory.delete(name);
    });
  }

  remove(name) {
    this.#memory.delete(name);
    this.#attempt((area) => area.removeItem(this.#prefix + name));
  }

  #attempt(action) {
    try {
      return action(window[this.#area]);
    } catch {
      return null;
    }
  }
}

export const tabShelf = new Shelf("sessionStorage", "tab");

// A duplicated tab starts with a copy of this storage. It knows that by finding the original still open.
if (tabShelf.read("open") || !tabShelf.read("id")) {
  tabShelf.write("id", randomId());
  tabShelf.remove("given");
}
tabShelf.write("open", true);
addEventListener("pagehide", () => tabShelf.remove("open"));
addEventListener("pageshow", () => tabShelf.write("open", true));

export const tab = tabShelf.read("id");
