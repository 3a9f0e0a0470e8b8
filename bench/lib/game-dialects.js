// How a member reaches its game, and what comes before the payload of each message.
import { askForJson } from "./requests.js";

const [JOIN_ROOM, ROOM_DATA_BYTES, MESSAGE_TYPE] = [10, 17, 0];

export const DIALECTS = {
  plain: {
    prefix: [],
    paths: (_, room, seats) => Array(seats).fill(`/games/${room}`),
  },
  colyseus: {
    prefix: [ROOM_DATA_BYTES, MESSAGE_TYPE],
    async paths(port, _, seats) {
      const reserved = [await askForJson(port, "/matchmake/create/game", {})];
      while (reserved.length < seats) reserved.push(await askForJson(port, `/matchmake/joinById/${reserved[0].roomId}`, {}));
      return reserved.map(({ processId, roomId, sessionId }) => `/${processId}/${roomId}?sessionId=${sessionId}`);
    },
    /** What to answer to a message that is not the game's. */
    answer: (message) => message[0] === JOIN_ROOM && Uint8Array.of(JOIN_ROOM),
  },
};
