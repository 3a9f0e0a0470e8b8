return "Grüezi, "
