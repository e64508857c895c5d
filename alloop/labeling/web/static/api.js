// Requests to the server.

import { tab, token } from "./storage.js";

export const SHORT_WAIT = 10_000; // milliseconds, for what is sent again by itself
const LONG_WAIT = 120_000;

export class RequestError extends Error {
  // `status` is null if no reply came.
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export function address(path, query = {}) {
  return `/api/${path}?${new URLSearchParams({ ...query, token, tab })}`;
}

export async function get(path, query = {}, wait = LONG_WAIT) {
  const reply = await request(address(path, query), {}, wait);
  return reply.body;
}

// Returns { body, headers }.
export function post(path, body, wait = LONG_WAIT) {
  const options = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  return request(address(path), options, wait);
}

// For a tab that is closing, and will not see a reply.
export function postOnLeaving(path, body = {}) {
  navigator.sendBeacon(address(path), new Blob([JSON.stringify(body)], { type: "application/json" }));
}

async function request(url, options, wait) {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), wait);
  let response;
  let text;
  try {
    response = await fetch(url, { ...options, signal: controller.signal });
    text = await response.text();
  } catch {
    throw new RequestError("The server does not answer.", null);
  } finally {
    clearTimeout(timer);
  }
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const body = isJson && text ? JSON.parse(text) : null;
  if (!response.ok) {
    throw new RequestError(
      body?.error ?? `The server failed, with status ${response.status}.`,
      response.status,
    );
  }
  return { body, headers: response.headers };
}

// Makes a loader whose earlier calls give null once a later one has begun, so that a slow reply is never shown last.
export function latestOnly(load) {
  let latest = 0;
  return async (...given) => {
    const turn = ++latest;
    try {
      const result = await load(...given);
      return turn === latest ? result : null;
    } catch (error) {
      if (turn === latest) throw error;
      return null;
    }
  };
}
