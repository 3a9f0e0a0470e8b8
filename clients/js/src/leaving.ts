/** Topics or rooms whose leaving the server has yet to answer. What comes until then is for no later stay. */
export class Leaving {
  readonly #counts = new Map<string, number>();

  has(name: string): boolean {
    return this.#counts.has(name);
  }

  /** Returns the function to call at the answer. */
  add(name: string): () => void {
    this.#count(name, 1);
    return () => {
      this.#count(name, -1);
    };
  }

  clear(): void {
    this.#counts.clear();
  }

  #count(name: string, change: number): void {
    const total = (this.#counts.get(name) ?? 0) + change;
    if (total) this.#counts.set(name, total);
    else this.#counts.delete(name);
  }
}
