import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

const SCRIPTS = ["bench/compare", "scripts/check-imports"];
const PAGES = ["examples/**/*.js", "crates/**/*.js"];

export default defineConfig(
  globalIgnores(["target", "clients/js/dist", "examples/**/lapps.js"]),
  { files: ["**/*.{js,ts}", ...SCRIPTS], extends: [js.configs.recommended] },
  { files: ["**/*.js", ...SCRIPTS], ignores: PAGES, languageOptions: { globals: globals.node } },
  { files: ["bench/peers/bun-*.js"], languageOptions: { globals: { Bun: "readonly" } } },
  { files: ["bench/peers/workerd-*.js"], languageOptions: { globals: { WebSocketPair: "readonly" } } },
  // A browser test has functions that run in its page.
  { files: [...PAGES, "tests/browser/*.js"], languageOptions: { globals: globals.browser } },
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
);
