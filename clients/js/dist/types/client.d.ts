import type * as api from "./types.js";
/** A connection to a route of `app.rpc`. It connects at once, and reconnects until it is closed. */
export declare class Client {
    constructor(url: string | URL, options?: api.ClientOptions);
    get state(): api.State;
    /** Runs a method, and gives its result. While there is no connection, the call waits for one. */
    call<Result = unknown>(method: string, params?: unknown[], options?: api.CallOptions): Promise<Result>;
    /** Runs a method, with no answer. Resolves once the socket has the message, which does not prove its arrival. */
    notify(method: string, params?: unknown[], options?: api.NotifyOptions): Promise<void>;
    /** Listens to what the server sends with `conn:notify(cid, ...)`. Returns a function that stops it. */
    channel<Message extends unknown[]>(cid: number, listener: (...message: Message) => void): () => void;
    /**
     * Answers the server's `conn:call(method, params)` with what the handler returns or resolves to. A `LappsError` with
     * a number as its code refuses the call. Returns a function that removes the handler.
     */
    handle<Params extends unknown[]>(method: string, handler: (...params: Params) => unknown): () => void;
    /** Follows a topic, across reconnections. A client has one subscription to a topic at a time. */
    subscribe<Data = unknown>(topic: string, options?: api.SubscribeOptions<Data>): api.Subscription;
    /** Becomes a member of a room, and joins again after each break. A client is in a room once at a time. */
    join<Joined = unknown, Data = unknown>(kind: string, id: string, options?: api.JoinOptions<Joined, Data>): Promise<api.Room<Joined>>;
    /** Who is subscribed to a topic now. */
    presence(topic: string): Promise<api.User[]>;
    /** Stops for good, and rejects the calls that are waiting. */
    close(): void;
}
