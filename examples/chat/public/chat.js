import { Client } from "./lapps.js";
import { storage } from "./storage.js";

const HISTORY = 100;
const SHOWN_MAX = 1000;
const SENDING_MS = 60_000;
const STATUS = { open: "Connected", reconnecting: "Reconnecting…", closed: "Disconnected" };
const GAP = { notice: "Some messages may be missing here." };

const $ = (id) => document.getElementById(id);
const me = new URLSearchParams(location.search).get("name")?.trim().slice(0, 24).toWellFormed();
const [drafts, readUntil, unsent] = ["draft", "read", "unsent"].map((kind) => storage(me, kind));

let client;
let rooms = [];
let room; // The conversation of the room that this tab is in.
let shown; // That one, or a conversation with a person.
const conversations = new Map(); // By title, as "# lobby" or "@ Ann": {title, messages, wasShown, subscription}

/** Strings among the children become text nodes, so nothing that a user wrote is read as HTML. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function row({ notice, className = "notice", from, text, at }) {
  if (notice) return element("p", { className }, notice);
  const date = new Date(at * 1000);
  const time = element("time", { dateTime: date.toISOString() }, date.toLocaleTimeString([], { timeStyle: "short" }));
  const header = element("div", { className: "from" }, element("bdi", {}, from), " ", time);
  const body = element("p", { className: "text", dir: "auto" }, text);
  return element("div", { className: from === me ? "message mine" : "message" }, header, body);
}

function conversationOf(title) {
  if (!conversations.has(title)) conversations.set(title, { title, messages: [] });
  return conversations.get(title);
}

/** An empty log does not prove that nothing was said: a restart loses the history, unless a broker keeps it. */
async function markStart(conversation) {
  conversation.wasShown = true;
  const started = await client.call("started", [], { idempotent: true, timeoutMs: 2 ** 31 - 1 });
  if (conversation.messages.length >= HISTORY || conversation.messages.some(({ at }) => at < started)) return;
  const time = new Date(started * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const start = { notice: `The server started on ${time}. Earlier messages are not kept.`, className: "start" };
  conversation.messages.unshift(start);
  if (conversation === shown) $("log").prepend(row(start));
}

function markRead({ title, messages }) {
  const at = messages.findLast((message) => message.at)?.at;
  if (title.startsWith("@") && at > readUntil.get(title)) readUntil.set(title, at);
}

function add(conversation, message) {
  if (conversation.messages.push(message) > SHOWN_MAX) conversation.messages.shift();
  // An answer shows that what came before it has been read, on another device perhaps.
  if (conversation === shown || message.from === me) markRead(conversation);
  if (conversation !== shown) return;
  const log = $("log");
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 80;
  log.append(row(message));
  if (log.children.length > SHOWN_MAX) log.firstChild.remove();
  if (isAtEnd || message.from === me) log.scrollTop = log.scrollHeight;
}

function drawLists() {
  const focused = document.activeElement.dataset.key;
  const draw = (list, names, describe) => {
    const items = names.map((name) => {
      const { label = name, unread, ...properties } = describe(name);
      const button = element("button", properties, element("bdi", {}, label));
      if (unread) button.append(" ", element("span", { className: "unread" }, `${unread} new`));
      button.dataset.key = `${list} ${name}`;
      return element("li", {}, button);
    });
    $(list).replaceChildren(...items);
    if (focused) items.find((item) => item.firstChild.dataset.key === focused)?.firstChild.focus();
  };
  draw("rooms", rooms, (name) => ({
    label: `# ${name}`,
    ariaCurrent: shown.title === `# ${name}`,
    onclick: () => enter(name),
  }));
  draw("people", room.subscription.users.map(({ id }) => id).sort(), (name) =>
    name === me ? { label: `${name} (you)`, disabled: true } : { onclick: () => show(`@ ${name}`) },
  );
  draw("direct", [...conversations.keys()].filter((title) => title.startsWith("@")), (title) => {
    const read = readUntil.get(title);
    const unread = conversationOf(title).messages.filter(({ at }) => at > read).length;
    return { label: title.slice(2), unread, ariaCurrent: title === shown.title, onclick: () => show(title) };
  });
}

function show(title) {
  shown = conversationOf(title);
  if (!shown.wasShown) markStart(shown);
  markRead(shown);
  $("title").textContent = title;
  Object.assign($("text"), { placeholder: `Message ${title}`, value: drafts.get(title) ?? "" });
  $("log").replaceChildren(...shown.messages.map(row));
  $("log").scrollTop = $("log").scrollHeight;
  drawLists();
  $("text").focus();
}

function enter(name) {
  const next = conversationOf(`# ${name}`);
  if (next !== room) {
    room?.subscription.unsubscribe();
    room = next;
    // A room that was open before goes on where it was left, so that a gap shows.
    room.subscription = client.subscribe(`room:${name}`, {
      since: room.subscription?.position,
      last: HISTORY,
      onMessage: (message) => add(room, message),
      onPresence: drawLists,
      onGap: () => add(room, GAP),
    });
  }
  show(room.title);
}

function receiveDirect(message) {
  add(conversationOf(`@ ${message.from === me ? message.to : message.from}`), message);
  drawLists();
}

/** A message stays in storage until the server has it, so that a page that is reloaded can go on sending it. */
async function deliver(message) {
  const { id, title, text, sentMs } = message;
  const waiting = element("li", {}, "Sending", " to ", element("bdi", {}, title), ": ", element("bdi", {}, text));
  const forget = () => {
    unsent.set(id, undefined);
    waiting.remove();
  };
  unsent.set(id, message);
  $("outbox").append(waiting);
  try {
    // The server knows a repeat by its id for a while, so until then this may be sent again unasked.
    const timeoutMs = sentMs + SENDING_MS - Date.now();
    if (timeoutMs <= 0) throw new Error("no answer came");
    const method = title.startsWith("@") ? "whisper" : "say";
    await client.call(method, [title.slice(2), text, id], { idempotent: true, timeoutMs });
    forget();
  } catch (error) {
    const retry = () => {
      forget();
      deliver({ ...message, sentMs: Date.now() });
    };
    waiting.className = "failed";
    waiting.firstChild.replaceWith("Perhaps not sent");
    waiting.append(` (${error.message}) `, element("button", { onclick: retry }, "Send again"));
    waiting.append(" ", element("button", { onclick: forget }, "Dismiss"));
  }
}

function send(event) {
  event.preventDefault();
  const id = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  deliver({ id, title: shown.title, text: $("text").value, sentMs: Date.now() });
  drafts.set(shown.title, undefined);
  $("text").value = "";
  $("log").scrollTop = $("log").scrollHeight;
}

if (me) {
  rooms = await (await fetch("rooms")).json();
  client = new Client(`chat?${new URLSearchParams({ name: me })}`, {
    onState: (state) => Object.assign($("status"), { className: state, textContent: STATUS[state] }),
  });
  client.subscribe(`inbox:${me}`, {
    last: HISTORY,
    onMessage: receiveDirect,
    onGap: () => conversations.forEach((conversation, title) => title.startsWith("@") && add(conversation, GAP)),
  });
  $("text").oninput = () => drafts.set(shown.title, $("text").value || undefined);
  $("composer").onsubmit = send;
  $("chat").hidden = false;
  enter(rooms[0]);
  unsent.all().sort((a, b) => a.sentMs - b.sentMs).forEach(deliver);
  window.onstorage = drawLists; // Another tab has read something.
} else {
  $("welcome").hidden = false;
  $("name").focus();
}
